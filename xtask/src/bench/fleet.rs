//! Many sessions streaming at once on one `trt serve`.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use terret_testkit::World;

use super::socket::{self, Server};
use super::{Bench, figure, heading, megabytes, percentile, row};

const CONNECTIONS: usize = 10;
/// Each session gets this many deltas, one every `PACE`.
const DELTAS: u32 = 50;
const PACE: Duration = Duration::from_millis(200);

pub(super) fn run(bench: &Bench<'_>) {
    if !bench.wants("fleet") {
        return;
    }
    heading(&["Fleet", "Live sessions", "Events a second", "Median relay, ms", "p99 relay, ms", "Memory, MB"]);
    let postgres = |url| json!({"id": "store", "plugin": "Terret::Store::Postgres", "config": {"url": url}});
    let postgres = bench.args.postgres.as_ref().map(|url| ("Postgres", postgres(url)));
    for (name, store) in [("SQLite", json!({"id": "store", "disabled": false}))].into_iter().chain(postgres) {
        for sessions in [100, 1000] {
            let figures = measure(World::new(bench.trt), &store.to_string(), sessions);
            row(name, [sessions.to_string()].into_iter().chain(figures.map(figure)));
        }
    }
}

fn measure(mut world: World, store: &str, sessions: usize) -> [f64; 4] {
    let (model, epoch) = (TcpListener::bind("127.0.0.1:0").unwrap(), Instant::now());
    world.env.insert("TERRET_BASE_URL".into(), format!("http://{}/v1", model.local_addr().unwrap()));
    world.patch(&[store, "{id: titles, disabled: true}"]);
    let server = Server::start(&world);
    thread::scope(|scope| {
        let follow = |_| scope.spawn(|| follow(&server, &world, sessions / CONNECTIONS, epoch));
        let clients: Vec<_> = (0..CONNECTIONS).map(follow).collect();
        let mut replies = accept(&model, sessions);
        let began = Instant::now();
        stream(&mut replies, epoch).unwrap();
        let memory = megabytes(server.child.id());
        for reply in &mut replies {
            write!(reply, "data: {}\n\ndata: [DONE]\n\n", json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}))
                .unwrap();
            reply.shutdown(std::net::Shutdown::Write).unwrap();
        }
        let delays: Vec<f64> = clients.into_iter().flat_map(|client| client.join().unwrap()).collect();
        assert_eq!(delays.len(), sessions * DELTAS as usize);
        let rate = delays.len() as f64 / began.elapsed().as_secs_f64();
        [rate, percentile(delays.clone(), 50), percentile(delays, 99), memory]
    })
}

/// Waits until every session has a request open.
fn accept(model: &TcpListener, sessions: usize) -> Vec<TcpStream> {
    let is_post = |stream: &TcpStream| {
        let mut first = [0];
        stream.peek(&mut first).is_ok() && first == *b"P"
    };
    let begin = |mut stream: TcpStream| {
        stream.set_nodelay(true).unwrap();
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n").unwrap();
        stream
    };
    model.incoming().flatten().filter(is_post).take(sessions).map(begin).collect()
}

/// Sends the deltas, evenly spread. Each one says when it was sent.
fn stream(replies: &mut [TcpStream], epoch: Instant) -> io::Result<()> {
    let (mut due, gap) = (Instant::now(), PACE / replies.len() as u32);
    for _ in 0..DELTAS {
        for reply in replies.iter_mut() {
            due += gap;
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let delta = json!({"choices": [{"delta": {"content": format!("{} ", epoch.elapsed().as_micros())}}]});
            reply.write_all(format!("data: {delta}\n\n").as_bytes())?;
        }
    }
    Ok(())
}

/// Prompts this many sessions on one connection, and gives each delta's delay in milliseconds.
fn follow(server: &Server, world: &World, sessions: usize, epoch: Instant) -> Vec<f64> {
    let mut client = server.connect(world);
    let ids: Vec<_> = (0..sessions).map(|_| client.new_session()).collect();
    ids.iter().for_each(|id| client.send("session/prompt", socket::prompt(id, "go")));
    let (mut delays, mut running) = (Vec::new(), sessions);
    while running > 0 {
        let (frame, now) = (client.receive(), epoch.elapsed().as_micros() as f64);
        let sent = frame["params"]["update"]["content"]["text"].as_str().unwrap_or_default().split_whitespace();
        delays.extend(sent.filter_map(|sent| Some((now - sent.parse::<f64>().ok()?) / 1000.0)));
        running -= usize::from(frame.get("result").is_some());
    }
    delays
}
