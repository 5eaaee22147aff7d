//! Markdown files as slash commands.

use terret_core::prelude::*;

/// Markdown files as slash commands.
#[derive(Deserialize, JsonSchema)]
struct Commands {}

#[async_trait]
impl Plugin for Commands {
    const NAME: &str = "Terret::Project::Commands";

    async fn mount(self, _: &Ctx) -> Result<(), BoxError> {
        Ok(())
    }
}

terret_core::register!(Commands);
