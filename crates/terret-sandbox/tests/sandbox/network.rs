use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use terret_core::CancellationToken;
use terret_core::log::{Answer, Stop};
use terret_core::prelude::*;
use terret_core::session::{ApprovalsOn, Approver, Question, Turn, TurnError};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::rig::{Kind, Rig, until};

crate::in_each!([native, native_user, landlock, landlock_user, docker]: [
    the_hosts_loopback_is_out_of_reach,
    an_allowed_host_is_reached_through_the_proxy,
    a_refusal_names_the_host,
    a_new_host_can_be_asked_for,
]);

/// A server on the host's loopback that answers with the request that it got.
async fn mirror() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") && client.read_buf(&mut head).await.unwrap() > 0 {}
            client.write_all(&[b"got ", &head[..]].concat()).await.unwrap();
        }
    });
    port
}

/// A script that sends these bytes to the proxy, and prints the answer.
fn via_proxy(request: &str) -> String {
    format!("exec 3<>/dev/tcp/127.0.0.1/${{HTTPS_PROXY##*:}}; printf '{request}' >&3; cat <&3")
}

async fn the_hosts_loopback_is_out_of_reach(kind: Kind) {
    let (rig, port) = (kind.boot().await, mirror().await);
    assert!(rig.fails(&format!("exec 3<>/dev/tcp/127.0.0.1/{port}")).await.contains("`allow_hosts`"));
    rig.shutdown().await;
}

async fn an_allowed_host_is_reached_through_the_proxy(kind: Kind) {
    let (rig, port) = (Rig(kind.builder(json!({"allow_hosts": ["127.0.0.1"]})).boot().await), mirror().await);
    let plain = via_proxy(&format!(r"GET http://127.0.0.1:{port}/a?b HTTP/1.1\r\nHost: other\r\nX: y\r\n\r\n"));
    let forwarded = format!("got GET /a?b HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: close\r\nX: y\r\n\r\n");
    assert_eq!(rig.ok(&plain).await, forwarded);
    let tunnel = via_proxy(&format!(r"CONNECT 127.0.0.1:{port} HTTP/1.1\r\n\r\nraw\r\n\r\n"));
    assert_eq!(rig.ok(&tunnel).await, "HTTP/1.1 200 Connection established\r\n\r\ngot raw\r\n\r\n");
    assert!(rig.ok(&via_proxy(r"nonsense\r\n\r\n")).await.starts_with("HTTP/1.1 400"));
    rig.fails(&format!("exec 3<>/dev/tcp/127.0.0.1/{port}")).await;
    rig.shutdown().await;
}

async fn a_refusal_names_the_host(kind: Kind) {
    let (rig, port) = (Rig(kind.builder(json!({"allow_hosts": ["local*"]})).boot().await), mirror().await);
    for (host, cause) in [("127.0.0.1", "to 127.0.0.1. The user can add it"), ("localhost", "is not a public address")]
    {
        let ran = rig.run(&via_proxy(&format!(r"CONNECT {host}:{port} HTTP/1.1\r\n\r\n"))).await;
        assert!(
            ran.text.starts_with("HTTP/1.1 403") && ran.text.contains(cause) && ran.note.contains(cause),
            "{ran:?}"
        );
    }
    rig.shutdown().await;
}

struct User(Mutex<Vec<Answer>>);

#[async_trait]
impl Approver for User {
    async fn approve(&self, _: &Session, question: &Question) -> Answer {
        assert!(matches!(&question.rules[..], [rule] if rule.starts_with("allow_hosts: 127.0.0.")));
        if self.0.lock().is_empty() {
            return std::future::pending().await;
        }
        self.0.lock().remove(0)
    }
}

/// Keeps a turn running, as there is one around any real command.
struct Endless;

#[async_trait]
impl Wrap<Turn> for Endless {
    async fn wrap(&self, turn: Turn, _: Next<'_, Turn>) -> Result<Stop, TurnError> {
        turn.cancel.cancelled().await;
        Ok(Stop::Cancelled)
    }
}

async fn a_new_host_can_be_asked_for(kind: Kind) {
    let (rig, port) = (Rig(kind.builder(json!({"allow_hosts": ["other.invalid"]})).boot().await), mirror().await);
    let user = Arc::new(User(Mutex::new(vec![Answer::Reject, Answer::Once, Answer::Always])));
    rig.ctx().provide(Arc::new(ApprovalsOn)).unwrap();
    rig.ctx().provide::<dyn Approver>(user.clone()).unwrap();
    rig.ctx().wrap(Endless);
    let cancel = CancellationToken::new();
    let _turn = rig.session.start(Vec::new(), cancel.clone());
    until("the turn", || rig.session.state(|state| state.open_turn.is_some())).await;
    let get = via_proxy(&format!(r"GET http://127.0.0.1:{port}/ HTTP/1.1\r\n\r\n"));
    for (reached, unused) in [(0, 2), (2, 1), (2, 0), (2, 0)] {
        let ran = rig.run(&format!("{get}; {get}")).await;
        assert_eq!((ran.text.matches("got GET").count(), user.0.lock().len()), (reached, unused), "{ran:?}");
    }

    let (asked_after, unanswered) = (rig.session.head(), get.replace("//127.0.0.1", "//127.0.0.2"));
    let end_turn = async {
        until("the question", || rig.session.head() > asked_after).await;
        cancel.cancel();
    };
    assert!(tokio::join!(rig.run(&unanswered), end_turn).0.text.starts_with("HTTP/1.1 403"));
    rig.shutdown().await;
}

mod with_python {
    use super::*;

    crate::in_each!([native, native_user, landlock, landlock_user]: [
        commands_reach_and_can_stop_a_jobs_server,
        only_the_sandboxs_own_unix_sockets_answer,
        an_open_network_reaches_the_host,
    ]);

    async fn commands_reach_and_can_stop_a_jobs_server(kind: Kind) {
        let rig = kind.boot().await;
        let serve = "import http.server as h, os; s = h.HTTPServer(('127.0.0.1', 0), h.SimpleHTTPRequestHandler)
print(os.getpid(), file=open('pid', 'w'), flush=True); os.symlink(str(s.server_port), 'port'); s.serve_forever()";
        rig.write("page", "served");
        let job = rig.spawn(&format!("exec python3 -c \"{serve}\"")).await;
        until("the server", || rig.has("port")).await;
        let fetch = "import asyncio, multiprocessing, urllib.request as u
asyncio.run(asyncio.sleep(0)); multiprocessing.Lock()
print(u.urlopen('http://localhost:$(readlink port)/page').read().decode())";
        assert_eq!(rig.ok(&format!("python3 -c \"{fetch}\" && kill $(cat pid)")).await, "served\n");
        assert!(!job.control.wait().await.unwrap().success());
        rig.shutdown().await;
    }

    async fn only_the_sandboxs_own_unix_sockets_answer(kind: Kind) {
        use std::os::linux::net::SocketAddrExt;
        use std::os::unix::net::{SocketAddr, UnixListener};

        let (rig, name) = (kind.boot().await, format!("terret-test-{}", fastrand::u64(..)));
        let path = rig.outside().join("host.sock");
        let _named = UnixListener::bind(&path).unwrap();
        let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let python = |code: String| format!("python3 -c \"from socket import *; {code}\"");
        for address in [path.display().to_string(), format!(r"\0{name}")] {
            rig.fails(&python(format!("socket(AF_UNIX).connect('{address}')"))).await;
        }
        for address in ["own.sock".into(), format!(r"\0{name}-own")] {
            let listen = format!("s = socket(AF_UNIX); s.bind('{address}'); s.listen()");
            rig.ok(&python(format!("{listen}; socket(AF_UNIX).connect('{address}')"))).await;
        }
        rig.shutdown().await;
    }

    async fn an_open_network_reaches_the_host(kind: Kind) {
        let (rig, port) = (Rig(kind.builder(json!({"network": "host"})).boot().await), mirror().await);
        let script = format!(r"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'hi\r\n\r\n' >&3; cat <&3");
        assert_eq!(rig.ok(&script).await, "got hi\r\n\r\n");
        rig.shutdown().await;
    }
}
