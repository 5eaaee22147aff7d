//! Summarises older messages before the window fills.

use terret_core::prelude::*;

/// Summarises older messages before the window fills.
#[derive(Deserialize, JsonSchema)]
struct Compaction {}

#[async_trait]
impl Plugin for Compaction {
    const NAME: &str = "Terret::Compaction";

    async fn mount(self, _: &Ctx) -> Result<(), BoxError> {
        Ok(())
    }
}

terret_core::register!(Compaction);
