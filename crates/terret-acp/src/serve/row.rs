use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;

use terret_core::prelude::*;
use url::Url;

use crate::rpc::LONGEST_FRAME;

/// Says who may connect to `trt serve`, what they may do, and how much of it. Without this row, the defaults hold.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Serve {
    /// Bearer tokens by name, each written as `!env VARIABLE`. A named token sees only the sessions made with it.
    pub(super) tokens: BTreeMap<String, String>,
    /// The origins whose web pages may connect, such as `https://app.example.com`.
    pub(super) origins: Vec<String>,
    /// Whether a client may send a session to another base URL.
    pub(super) allow_base_url: bool,
    /// Whether a client's own files and terminal may stand in for this machine's.
    pub(super) allow_editor_bridges: bool,
    /// Whether a client may name MCP servers. These run on this machine, or are reached from it, with no sandbox.
    pub(super) allow_mcp_servers: bool,
    /// The most connections at once.
    pub(super) max_connections: NonZeroUsize,
    /// The most sessions open at once.
    pub(super) max_sessions: NonZeroUsize,
    /// The longest frame that a client may send, in bytes.
    pub(super) max_frame_bytes: NonZeroUsize,
    /// How long an unused session keeps its sandbox and its MCP servers, in seconds.
    pub(super) idle_secs: NonZeroU32,
    /// How long a request for approval waits for a client to return, in seconds. After that the call is denied.
    pub(super) approval_wait_secs: u32,
    /// How long running turns may go on after SIGTERM before they are cancelled, in seconds.
    pub(super) drain_secs: u32,
}

impl Default for Serve {
    fn default() -> Self {
        Self {
            tokens: BTreeMap::new(),
            origins: Vec::new(),
            allow_base_url: false,
            allow_editor_bridges: false,
            allow_mcp_servers: false,
            max_connections: const { NonZeroUsize::new(2048).unwrap() },
            max_sessions: const { NonZeroUsize::new(2048).unwrap() },
            max_frame_bytes: const { NonZeroUsize::new(LONGEST_FRAME).unwrap() },
            idle_secs: const { NonZeroU32::new(15 * 60).unwrap() },
            approval_wait_secs: 24 * 60 * 60,
            drain_secs: 25,
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Mistake {
    #[error("the token named `{0}` is empty; give it a long random value")]
    EmptyToken(String),
    #[error("the token named `{0}` is the same as another, so their sessions could not be told apart; change one")]
    SharedToken(String),
    #[error("`{0}` in `origins` is not an origin; write a scheme and a host, such as https://app.example.com")]
    Origin(String),
}

impl Serve {
    /// The row among these rows, or else the defaults.
    pub(super) fn of(ctx: &Ctx) -> Arc<Self> {
        ctx.find().unwrap_or_default()
    }
}

#[async_trait]
impl Plugin for Serve {
    const NAME: &str = "Terret::ACP::Serve";
    const PROVIDES: &[Service] = &[Service::of::<Self>()];

    async fn mount(mut self, ctx: &Ctx) -> Result<(), BoxError> {
        let mut seen = Vec::from_iter(super::door::shared_token(ctx));
        for (name, token) in &self.tokens {
            ctx.host().keep_secret(token);
            match token.trim() {
                "" => return Err(Mistake::EmptyToken(name.clone()).into()),
                token if seen.contains(&token) => return Err(Mistake::SharedToken(name.clone()).into()),
                token => seen.push(token),
            }
        }
        self.origins = self.origins.into_iter().map(as_a_browser_sends_it).collect::<Result<_, _>>()?;
        ctx.provide(Arc::new(self))?;
        Ok(())
    }
}

terret_core::register!(Serve);

fn as_a_browser_sends_it(origin: String) -> Result<String, Mistake> {
    match Url::parse(&origin) {
        Ok(url) if url.has_host() && matches!(url.path(), "" | "/") && !origin.contains('*') => {
            Ok(format!("{}://{}", url.scheme(), url.authority()))
        }
        _ => Err(Mistake::Origin(origin)),
    }
}
