use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use serde_json::Value;

use super::schema::spec_of;
use super::{Call, Diff, Intent, Output, Tool, ToolError, Traits};
use crate::kernel::{Ctx, Registration};
use crate::log::ToolSpec;
use crate::session::Session;

/// A [`Tool`] as the ctx holds it. Implement this only for a tool that is not known until run time.
#[async_trait]
pub trait DynTool: Send + Sync {
    /// See [`Tool::NAME`].
    fn name(&self) -> &str;

    /// How it is offered to the model.
    fn spec(&self) -> Arc<ToolSpec>;

    /// See [`Tool::TRAITS`].
    fn traits(&self) -> Traits;

    /// See [`Tool::available`].
    fn available(&self, _session: &Session) -> bool {
        true
    }

    /// Checks the arguments, and says what the call would touch.
    fn intent(&self, arguments: &Value) -> Result<Intent, ToolError>;

    /// See [`Tool::preview`].
    async fn preview(&self, _call: &Call) -> Vec<Diff> {
        Vec::new()
    }

    /// See [`Tool::run`].
    async fn run(&self, call: &Call) -> Result<Output, ToolError>;
}

impl Ctx {
    /// Adds a tool. The model can call it once the allow list permits its name.
    pub fn tool(&self, tool: impl Tool) -> Registration {
        self.add::<dyn DynTool>(Arc::new(Typed { tool, spec: OnceLock::new() }))
    }
}

struct Typed<T> {
    tool: T,
    spec: OnceLock<Arc<ToolSpec>>,
}

fn parse<T: Tool>(arguments: &Value) -> Result<T::Args, ToolError> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| ToolError::new(format!("bad arguments for {}: {error}", T::NAME)))
}

#[async_trait]
impl<T: Tool> DynTool for Typed<T> {
    fn name(&self) -> &str {
        T::NAME
    }

    fn spec(&self) -> Arc<ToolSpec> {
        self.spec.get_or_init(|| Arc::new(spec_of::<T::Args>(T::NAME))).clone()
    }

    fn traits(&self) -> Traits {
        T::TRAITS
    }

    fn available(&self, session: &Session) -> bool {
        self.tool.available(session)
    }

    fn intent(&self, arguments: &Value) -> Result<Intent, ToolError> {
        Ok(self.tool.intent(&parse::<T>(arguments)?))
    }

    async fn preview(&self, call: &Call) -> Vec<Diff> {
        let Ok(args) = parse::<T>(call.arguments()) else { return Vec::new() };
        self.tool.preview(args, call).await
    }

    async fn run(&self, call: &Call) -> Result<Output, ToolError> {
        self.tool.run(parse::<T>(call.arguments())?, call).await
    }
}
