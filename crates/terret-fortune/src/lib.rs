//! A third-party tool, whole: `fortune` gives one line from a vendored list.
//!
//! Link the crate with `use terret_fortune as _;`, name the bundle `terret-fortune` in a profile, and add `fortune` to
//! the allow list. Until that last step the tool is mounted, and denied.

use terret_core::prelude::*;

const FORTUNES: &str = include_str!("fortunes.txt");

/// Get one short, pithy line.
#[derive(Deserialize, JsonSchema)]
struct NoArguments {}

/// Adds the `fortune` tool.
#[derive(Deserialize, JsonSchema)]
struct Fortune {}

#[async_trait]
impl Tool for Fortune {
    type Args = NoArguments;
    const NAME: &str = "fortune";
    const TRAITS: Traits = Traits::PURE;

    async fn run(&self, _: NoArguments, _: &Call) -> Result<Output, ToolError> {
        let lines: Vec<_> = FORTUNES.lines().collect();
        fastrand::choice(lines).map(Output::from).ok_or_else(|| ToolError::new("the list of fortunes is empty"))
    }
}

#[async_trait]
impl Plugin for Fortune {
    const NAME: &str = "Terret::Fortune::Tool";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.tool(self);
        Ok(())
    }
}

terret_core::register!(Fortune);
terret_core::bundle!("terret-fortune", include_str!("../config/bundle.yml"));
