//! A server's tool, as one of Terret's.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam, ClientRequest, ContentBlock,
    RequestId, ResourceContents, ServerResult, Tool,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::Value;
use terret_core::log::{Content, ToolSpec};
use terret_core::prelude::{Call, Intent, Kind, Output, ToolError, Traits, async_trait};
use terret_core::text;
use terret_core::tool::DynTool;

use crate::link::Link;
use crate::naming;

const LONGEST_DESCRIPTION: usize = 4096;

pub(crate) struct McpTool {
    link: Arc<Link>,
    /// The server's own name for it.
    remote: String,
    title: String,
    read_only: bool,
    spec: Arc<ToolSpec>,
}

impl McpTool {
    pub(crate) fn new(link: Arc<Link>, tool: Tool) -> Self {
        let spec = ToolSpec {
            name: naming::tool_name(&link.server.name, &tool.name),
            description: text::head(tool.description.as_deref().unwrap_or(&tool.name), LONGEST_DESCRIPTION).into(),
            parameters: Arc::unwrap_or_clone(tool.input_schema).into(),
        };
        Self {
            title: text::headline(
                &format!("{}: {}", link.server.name, tool.title.as_deref().unwrap_or(&tool.name)),
                120,
            ),
            read_only: tool.annotations.is_some_and(|hints| hints.read_only_hint == Some(true)),
            remote: tool.name.into(),
            spec: Arc::new(spec),
            link,
        }
    }

    async fn request(&self, peer: Peer<RoleClient>, arguments: &Value) -> Result<CallToolResult, ServiceError> {
        let mut params = CallToolRequestParams::new(self.remote.clone());
        params.arguments = arguments.as_object().cloned();
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(params));
        let handle =
            peer.send_cancellable_request(request, PeerRequestOptions::with_timeout(self.link.timeouts.call)).await?;
        let mut abandoned = Abandoned(Some((peer, handle.id.clone())));
        let response = handle.await_response().await;
        abandoned.0 = None;
        match response? {
            ServerResult::CallToolResult(result) => Ok(result),
            _ => Err(ServiceError::UnexpectedResponse),
        }
    }
}

/// Tells the server when a request is dropped unanswered, as it is on a cancel.
struct Abandoned(Option<(Peer<RoleClient>, RequestId)>);

impl Drop for Abandoned {
    fn drop(&mut self) {
        if let Some(((peer, id), runtime)) = self.0.take().zip(tokio::runtime::Handle::try_current().ok()) {
            runtime.spawn(async move { peer.notify_cancelled(CancelledNotificationParam::new(Some(id), None)).await });
        }
    }
}

#[async_trait]
impl DynTool for McpTool {
    fn name(&self) -> &str {
        &self.spec.name
    }

    fn spec(&self) -> Arc<ToolSpec> {
        self.spec.clone()
    }

    fn traits(&self) -> Traits {
        if self.read_only { Traits::PURE } else { Traits::CAUTIOUS }
    }

    fn intent(&self, _: &Value) -> Result<Intent, ToolError> {
        Ok(Intent::new(Kind::Other, &self.title))
    }

    async fn run(&self, call: &Call) -> Result<Output, ToolError> {
        let explain = |error| match error {
            ServiceError::McpError(refusal) => refusal.message.into_owned(),
            ServiceError::Timeout { timeout } => {
                format!(
                    "no answer in {timeout:?}, so the outcome is unknown; `call_seconds` in the `mcp` row sets this"
                )
            }
            ServiceError::TransportClosed => {
                "it stopped during the call, so the outcome is unknown. The next call starts it again.".into()
            }
            other => other.to_string(),
        };
        let result = self.request(self.link.peer().await?, call.arguments()).await;
        Ok(output(result.map_err(|error| self.link.error(explain(error)))?))
    }
}

fn output(result: CallToolResult) -> Output {
    let mut content: Vec<_> = result.content.into_iter().map(piece).collect();
    if content.is_empty() {
        content.push(Content::text(result.structured_content.map_or("(no output)".into(), |data| data.to_string())));
    }
    Output { content, failed: result.is_error == Some(true), ..Output::default() }
}

fn piece(block: ContentBlock) -> Content {
    match block {
        ContentBlock::Text(block) => Content::text(block.text),
        ContentBlock::Image(image) => Content::Image { mime: image.mime_type, base64: image.data },
        ContentBlock::ResourceLink(link) => Content::text(format!("[{}]({})", link.name, link.uri)),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                Content::Resource { name: uri.clone(), uri, text: Some(text) }
            }
            ResourceContents::BlobResourceContents { mime_type: Some(mime), blob, .. }
                if mime.starts_with("image/") =>
            {
                Content::Image { mime, base64: blob }
            }
            _ => Content::text("[binary data, which cannot be shown]"),
        },
        _ => Content::text("[audio or other content, which cannot be shown]"),
    }
}
