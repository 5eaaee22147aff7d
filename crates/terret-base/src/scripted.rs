//! A model that follows a script, for demos and for tests of profiles.

use std::sync::Arc;

use serde_json::{Map, Value};
use terret_core::log::{Stop, ToolCall};
use terret_core::model::{Chunk, Models, Script};
use terret_core::prelude::*;

/// Stands in for every model, with prepared replies. It reads nothing that it is sent, and calls no service.
#[derive(Deserialize, JsonSchema)]
struct Scripted {
    /// The replies, in order.
    #[serde(default)]
    replies: Vec<Reply>,
}

#[derive(Deserialize, JsonSchema)]
struct Reply {
    /// What the model says.
    #[serde(default)]
    say: String,
    /// The tools that it then calls.
    #[serde(default)]
    calls: Vec<ScriptedCall>,
}

#[derive(Deserialize, JsonSchema)]
struct ScriptedCall {
    /// The tool's name.
    tool: String,
    /// Its arguments.
    #[serde(default)]
    arguments: Map<String, Value>,
}

#[async_trait]
impl Plugin for Scripted {
    const NAME: &str = "Terret::Models::Scripted";
    const PROVIDES: &[Service] = &[Service::of::<dyn Models>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let script = Script::default();
        for Reply { say, calls } in self.replies {
            let calls = calls.into_iter().map(|call| Chunk::Call(ToolCall::new(call.tool, call.arguments.into())));
            script.reply([Chunk::Text(say)].into_iter().chain(calls).chain([Chunk::Stop(Stop::EndTurn)]));
        }
        ctx.provide::<dyn Models>(Arc::new(script))?;
        Ok(())
    }
}

terret_core::register!(Scripted);
