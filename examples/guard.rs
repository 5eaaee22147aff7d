//! A guard that freezes some files, in a `trt` of its own.
//!
//! A denial wins wherever its row is. The order decides which guard is heard first, and so what the model is told:
//! put the row with the most useful advice first.

use std::sync::Arc;

use terret_core::prelude::*;
use terret_core::tool::{Guard, Verdict};

/// Denies the file tools any change to some files.
#[derive(Deserialize, JsonSchema)]
struct Freeze {
    /// How the paths of those files end, such as `.lock`.
    ending: String,
    /// What the model should do instead.
    advice: String,
}

#[async_trait]
impl Guard for Freeze {
    async fn check(&self, call: &Call) -> Verdict {
        let frozen = call.intent().paths.iter().any(|path| path.to_string_lossy().ends_with(&self.ending));
        if frozen && call.traits().mutating { Verdict::Deny(self.advice.clone()) } else { Verdict::Abstain }
    }
}

#[async_trait]
impl Plugin for Freeze {
    const NAME: &str = "Example::Freeze";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.add::<dyn Guard>(Arc::new(self));
        Ok(())
    }
}

terret_core::register!(Freeze);

fn main() -> std::process::ExitCode {
    terret::main()
}

#[tokio::test]
async fn the_first_row_gives_the_reason() {
    use serde_json::json;

    let cargo = json!({ "ending": "Cargo.lock", "advice": "run `cargo update`" });
    let any = json!({ "ending": ".lock", "advice": "lock files are generated" });
    for (first, second) in [(&cargo, &any), (&any, &cargo)] {
        let files = terret_core::testing::Harness::builder().row("Terret::Fs::Local", json!({}));
        let tools = files.row("Terret::Std::Files", json!({}));
        let harness = tools.row(Freeze::NAME, first.clone()).row(Freeze::NAME, second.clone()).boot().await;
        let output = harness.call("Write", json!({ "file_path": "Cargo.lock", "content": "" })).await;
        assert!(output.text().ends_with(first["advice"].as_str().unwrap()), "{output:?}");
        assert!(!harness.project().join("Cargo.lock").exists());
    }
}
