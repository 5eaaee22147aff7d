//! The start of a request to an HTTP proxy.

use std::io;

use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use url::{Host, Position, Url};

const LONGEST_HEAD: usize = 64 << 10;
/// Headers that are for the proxy, or that it writes itself.
const OURS: [&str; 5] = ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization"];

pub(super) struct Request {
    /// In one spelling: lower case, with no brackets or final dot.
    pub host: String,
    pub port: u16,
    pub tunnel: bool,
    /// What the server is sent first.
    pub opening: Vec<u8>,
}

impl Request {
    pub(super) async fn read(client: &mut TcpStream) -> io::Result<Self> {
        let mut bytes = Vec::with_capacity(1024);
        while client.read_buf(&mut bytes).await? > 0 && bytes.len() <= LONGEST_HEAD {
            let mut headers = [httparse::EMPTY_HEADER; 128];
            let mut head = httparse::Request::new(&mut headers);
            if let httparse::Status::Complete(length) = head.parse(&bytes).map_err(io::Error::other)? {
                return Self::new(&head, &bytes[length..]).ok_or_else(|| io::Error::other("it names no HTTP host"));
            }
        }
        Err(io::Error::other("its head is cut short or too long"))
    }

    fn new(head: &httparse::Request<'_, '_>, rest: &[u8]) -> Option<Self> {
        let (method, target) = (head.method?, head.path?);
        let tunnel = method == "CONNECT";
        let url = Url::parse(&if tunnel { format!("http://{target}") } else { target.into() }).ok()?;
        let host = match url.host().filter(|_| url.scheme() == "http")? {
            Host::Domain(name) => name.trim_end_matches('.').into(),
            Host::Ipv4(address) => address.to_string(),
            Host::Ipv6(address) => address.to_string(),
        };
        let mut opening = Vec::new();
        if !tunnel {
            // One request a connection, as the next might be for another host.
            let (authority, path) = (&url[Position::BeforeHost..Position::AfterPort], &url[Position::BeforePath..]);
            let version = head.version?;
            opening.extend(
                format!("{method} {path} HTTP/1.{version}\r\nHost: {authority}\r\nConnection: close\r\n").bytes(),
            );
            for header in head.headers.iter().filter(|it| !OURS.iter().any(|name| it.name.eq_ignore_ascii_case(name))) {
                opening.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
            opening.extend(b"\r\n");
        }
        opening.extend(rest);
        Some(Self { host, port: url.port_or_known_default()?, tunnel, opening })
    }
}
