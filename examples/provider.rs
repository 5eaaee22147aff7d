//! A model provider, for a service that speaks none of the built-in protocols. This one only echoes.
//!
//! Add a row of `Example::Echo` to a profile, and choose it with `--model echo/any`.

use std::sync::Arc;

use futures::StreamExt;
use terret_core::log::{Content, Message, Stop};
use terret_core::model::{Chunk, Chunks, DEFAULT_WINDOW, Model, ModelError, ModelInfo, Provider, Request};
use terret_core::prelude::*;

/// Adds the provider `echo`.
#[derive(Deserialize, JsonSchema)]
struct Echo {}

struct EchoModel(String);

#[async_trait]
impl Provider for Echo {
    fn name(&self) -> &str {
        "echo"
    }

    async fn model(&self, id: &str) -> Result<Arc<dyn Model>, ModelError> {
        Ok(Arc::new(EchoModel(id.into())))
    }
}

#[async_trait]
impl Model for EchoModel {
    fn info(&self) -> ModelInfo {
        ModelInfo { id: format!("echo/{}", self.0), window: DEFAULT_WINDOW }
    }

    /// One attempt and no more: other rows retry, redact and log.
    async fn stream(&self, request: &Request) -> Result<Chunks, ModelError> {
        let said = request.messages.iter().rev().find_map(|message| match &**message {
            Message::User { content, source: None } => Some(Content::join(content)),
            _ => None,
        });
        let chunks = [Chunk::Text(said.unwrap_or_default()), Chunk::Stop(Stop::EndTurn)];
        Ok(futures::stream::iter(chunks.map(Ok)).boxed())
    }
}

#[async_trait]
impl Plugin for Echo {
    const NAME: &str = "Example::Echo";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.add::<dyn Provider>(Arc::new(self));
        Ok(())
    }
}

terret_core::register!(Echo);

fn main() -> std::process::ExitCode {
    terret::main()
}

#[tokio::test]
async fn a_profile_can_choose_it() {
    use serde_json::json;

    let rows = terret_core::testing::Harness::builder().row(Echo::NAME, json!({}));
    let harness = rows.row("Terret::Models", json!({ "model": { "main": "echo/any" } })).boot().await;
    harness.prompt("Hello").await.unwrap();
    assert!(harness.events().await.contains(&terret_core::log::Event::Text { text: "Hello".into() }));
}
