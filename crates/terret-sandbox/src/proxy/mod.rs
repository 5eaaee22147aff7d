//! A sandbox's only way out: an HTTP proxy that runs in Terret, and listens inside the sandbox.

mod gate;
mod hosts;
mod request;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use gate::Gate;
pub(crate) use hosts::Hosts;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use self::request::Request;

const MOST_CONNECTIONS: usize = 128;
/// For a request's head, for a name, and for each address.
const PATIENCE: Duration = Duration::from_secs(20);
const LOOPBACK: [&str; 4] = ["localhost", "127.0.0.1", "::1", "0.0.0.0"];

/// A running proxy. Dropping it closes every connection.
pub(crate) struct Proxy {
    /// The variables that send programs to it.
    pub vars: Vec<(String, String)>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub(crate) fn serve(listener: OwnedFd, gate: Arc<Gate>) -> io::Result<Self> {
        let listener = std::net::TcpListener::from(listener);
        listener.set_nonblocking(true)?;
        let url = format!("http://{}", listener.local_addr()?);
        // Loopback is the sandbox's own, unless the list names the host's.
        let direct = LOOPBACK.into_iter().filter(|name| !gate.hosts.names(name)).collect::<Vec<_>>().join(",");
        let vars = [("http_proxy", &url), ("https_proxy", &url), ("no_proxy", &direct)].into_iter();
        let vars =
            vars.flat_map(|(name, value)| [name.into(), name.to_ascii_uppercase()].map(|name| (name, value.clone())));
        let task = tokio::spawn(accept(TcpListener::from_std(listener)?, gate));
        Ok(Self { vars: vars.collect(), _task: AbortOnDropHandle::new(task) })
    }
}

async fn accept(listener: TcpListener, gate: Arc<Gate>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((client, _)) => drop(connections.spawn(Box::pin(relay(client, gate.clone())))),
                // Descriptors have run out, and may come back.
                Err(_) => sleep(Duration::from_millis(100)).await,
            },
        }
    }
}

async fn relay(mut client: TcpStream, gate: Arc<Gate>) -> io::Result<()> {
    let request = match timeout(PATIENCE, Request::read(&mut client)).await? {
        Ok(request) => request,
        Err(error) => {
            return answer(client, "400 Bad Request", &format!("The sandbox's proxy got a bad request: {error}")).await;
        }
    };
    let addresses = tokio::select! {
        biased;
        addresses = gate.admit(&request.host, request.port) => addresses,
        // A question is withdrawn when its command ends.
        Ok(0) | Err(_) = async { client.peek(&mut [0]).await } => return Ok(()),
    };
    let mut server = match addresses {
        Err(refusal) => return answer(client, "403 Forbidden", &refusal).await,
        Ok(addresses) => match connect(addresses).await {
            Ok(server) => server,
            Err(error) => {
                let reason =
                    gate.notes.tell(format!("{} is allowed, but could not be reached: {error}.", request.host));
                return answer(client, "502 Bad Gateway", &reason).await;
            }
        },
    };
    [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
    if request.tunnel {
        client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n").await?;
    }
    server.write_all(&request.opening).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// Connects to the addresses that were checked, and never to the name again.
async fn connect(addresses: io::Result<Vec<std::net::SocketAddr>>) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("it has no address");
    for address in addresses? {
        match timeout(PATIENCE, TcpStream::connect(address)).await.map_err(io::Error::from).flatten() {
            Ok(server) => return Ok(server),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

async fn answer(mut client: TcpStream, status: &str, text: &str) -> io::Result<()> {
    let head = format!("HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nConnection: close");
    client.write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{text}\n", text.len() + 1).as_bytes()).await?;
    client.shutdown().await?;
    // Closing with some of the request unread would reset the connection, and could lose the answer.
    timeout(PATIENCE, tokio::io::copy(&mut client, &mut tokio::io::sink())).await?.map(drop)
}
