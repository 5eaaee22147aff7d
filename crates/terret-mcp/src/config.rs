use std::collections::BTreeMap;
use std::time::Duration;

use terret_core::kernel::Host;
use terret_core::prelude::*;
use terret_core::seam::{Server, Transport};

/// Connects MCP servers: those named here, and those that an editor names for one session.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Mcp {
    /// The servers, by name. Each session gets its own. Their tools are `mcp__NAME__TOOL`, and the allow list must
    /// permit them.
    servers: BTreeMap<String, ServerConfig>,
    /// How long a first prompt waits for servers. One that is slower joins at a later step.
    wait_seconds: u32,
    /// How long a server may take to start and list its tools.
    connect_seconds: u32,
    /// How long one call may take.
    call_seconds: u32,
}

impl Default for Mcp {
    fn default() -> Self {
        Self { servers: BTreeMap::new(), wait_seconds: 10, connect_seconds: 120, call_seconds: 300 }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) wait: Duration,
    pub(crate) connect: Duration,
    pub(crate) call: Duration,
}

impl Mcp {
    pub(crate) fn servers(&self) -> impl Iterator<Item = Server> {
        self.servers.iter().map(|(name, config)| Server { name: name.clone(), transport: config.0.clone() })
    }

    pub(crate) fn timeouts(&self) -> Timeouts {
        let [wait, connect, call] = [self.wait_seconds, self.connect_seconds, self.call_seconds]
            .map(|seconds| Duration::from_secs(seconds.into()));
        Timeouts { wait, connect, call }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "RawServer")]
#[schemars(with = "RawServer")]
struct ServerConfig(Transport);

/// One server: a `command` or a `url`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct RawServer {
    /// A program that speaks MCP on its stdio. It runs on the host, outside the sandbox.
    command: Option<String>,
    /// Its arguments.
    args: Vec<String>,
    /// Variables to set for it. It inherits no credential, so name here those that it needs.
    env: BTreeMap<String, String>,
    /// A streamable HTTP endpoint.
    url: Option<String>,
    /// Headers for every request to it.
    headers: BTreeMap<String, String>,
}

impl TryFrom<RawServer> for ServerConfig {
    type Error = &'static str;

    fn try_from(RawServer { command, args, env, url, headers }: RawServer) -> Result<Self, Self::Error> {
        match (command, url) {
            (Some(command), None) if headers.is_empty() => Ok(Self(Transport::Stdio { command, args, env })),
            (None, Some(url)) if args.is_empty() && env.is_empty() => Ok(Self(Transport::Http { url, headers })),
            _ => Err("give either `command` (with `args` and `env`) or `url` (with `headers`)"),
        }
    }
}

/// The variables that a server is given, or its headers and the query of its URL.
pub(crate) fn settings(server: &Server) -> Vec<(&str, &str)> {
    let (named, url) = match &server.transport {
        Transport::Stdio { env, .. } => (env, ""),
        Transport::Http { headers, url } => (headers, url.as_str()),
    };
    let query = url.split(['?', '&']).skip(1).filter_map(|pair| pair.split_once('='));
    named.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(query).collect()
}

pub(crate) fn keep_secrets(server: &Server, host: &Host) {
    for (name, value) in settings(server) {
        if name.eq_ignore_ascii_case("authorization") {
            host.keep_secret(value.rsplit(' ').next().unwrap_or(value));
        } else if Host::names_a_secret(name) {
            host.keep_secret(value);
        }
    }
}
