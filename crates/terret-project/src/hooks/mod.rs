//! Runs the profile's commands around calls.

use terret_core::prelude::*;

/// Runs the profile's commands around calls.
#[derive(Deserialize, JsonSchema)]
struct Hooks {}

#[async_trait]
impl Plugin for Hooks {
    const NAME: &str = "Terret::Project::Hooks";

    async fn mount(self, _: &Ctx) -> Result<(), BoxError> {
        Ok(())
    }
}

terret_core::register!(Hooks);
