//! One connection to a server, from the handshake to its end.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientConfig, Implementation};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceExt};
use terret_core::kernel::{BoxError, Host};
use terret_core::seam::Transport;

use crate::process::ServerProcess;

/// The longest message that a server may send, in bytes.
const LONGEST_MESSAGE: usize = 32 << 20;

pub(crate) struct Connection {
    service: RunningService<RoleClient, Client>,
    process: Option<ServerProcess>,
}

/// Terret as a server sees it. It offers no sampling, roots or elicitation.
struct Client {
    tools_changed: Arc<AtomicBool>,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.client_info = Implementation::new("terret", env!("CARGO_PKG_VERSION"));
        config
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Ordering::Relaxed);
    }
}

impl Connection {
    /// Connects and shakes hands. `tools_changed` is set whenever the server says that they have.
    pub(crate) async fn open(
        transport: &Transport,
        host: &Host,
        cwd: &Path,
        tools_changed: Arc<AtomicBool>,
    ) -> Result<Self, BoxError> {
        let client = Client { tools_changed };
        match transport {
            Transport::Stdio { command, args, env } => {
                let (process, output, input) = ServerProcess::spawn(command, args, env, host, cwd)
                    .map_err(|error| format!("cannot run `{command}`: {error}"))?;
                match client.serve(AsyncRwTransport::new(output, input).with_max_line_length(LONGEST_MESSAGE)).await {
                    Ok(service) => Ok(Self { service, process: Some(process) }),
                    Err(error) => Err(format!("{error}\n{}", process.end().await).trim_end().into()),
                }
            }
            Transport::Http { url, headers } => {
                Ok(Self { service: client.serve(http(url, headers)?).await?, process: None })
            }
        }
    }

    pub(crate) fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }

    /// Says goodbye, and then makes sure.
    pub(crate) async fn close(mut self) {
        let _ = self.service.close_with_timeout(Duration::from_millis(500)).await;
        if let Some(process) = self.process {
            process.end().await;
        }
    }
}

fn http(
    url: &str,
    headers: &BTreeMap<String, String>,
) -> Result<StreamableHttpClientTransport<reqwest::Client>, BoxError> {
    let header = |(name, value): (&String, &String)| {
        let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        parsed.ok_or_else(|| format!("`{name}` is not a valid header"))
    };
    let config = StreamableHttpClientTransportConfig::with_uri(url)
        .custom_headers(headers.iter().map(header).collect::<Result<HashMap<_, _>, _>>()?)
        .max_sse_event_size(LONGEST_MESSAGE)
        .max_json_response_size(LONGEST_MESSAGE);
    // It fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and builds without CMake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect would take the headers to another origin.
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
    Ok(StreamableHttpClientTransport::with_client(client, config))
}
