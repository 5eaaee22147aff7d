//! A `trt` with one more tool. `cargo run --example custom_trt -- plugins` lists it.
//!
//! When the tool has a crate of its own, all that is left here is `use that_crate as _;` and `main`.

use terret_core::prelude::*;

/// Write a text backwards.
#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The text to reverse.
    text: String,
}

/// Adds the `reverse` tool.
#[derive(Deserialize, JsonSchema)]
struct Reverse {}

#[async_trait]
impl Tool for Reverse {
    type Args = Args;
    const NAME: &str = "reverse";
    const TRAITS: Traits = Traits::PURE;

    async fn run(&self, args: Args, _: &Call) -> Result<Output, ToolError> {
        Ok(args.text.chars().rev().collect::<String>().into())
    }
}

#[async_trait]
impl Plugin for Reverse {
    const NAME: &str = "Example::Reverse";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.tool(self);
        Ok(())
    }
}

terret_core::register!(Reverse);
terret_core::bundle!("reverse", "rows: [{id: reverse, plugin: 'Example::Reverse'}]");

fn main() -> std::process::ExitCode {
    terret::main()
}

#[tokio::test]
async fn the_model_gets_its_text_back_reversed() {
    let harness = terret_core::testing::Harness::of::<Reverse>().await;
    harness.model.call("reverse", serde_json::json!({ "text": "terret!" })).say("Done.");
    harness.prompt("Reverse it.").await.unwrap();
    assert!(format!("{:?}", harness.model.requests()[1].messages).contains("!terret"));
}
