//! Gives the model the project's instructions.

use terret_core::prelude::*;

/// Gives the model the project's instructions.
#[derive(Deserialize, JsonSchema)]
struct Instructions {}

#[async_trait]
impl Plugin for Instructions {
    const NAME: &str = "Terret::Project::Instructions";

    async fn mount(self, _: &Ctx) -> Result<(), BoxError> {
        Ok(())
    }
}

terret_core::register!(Instructions);
