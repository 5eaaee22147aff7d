//! Checks and resizes images.

use terret_core::prelude::*;

/// Checks and resizes images.
#[derive(Deserialize, JsonSchema)]
struct Images {}

#[async_trait]
impl Plugin for Images {
    const NAME: &str = "Terret::Images";

    async fn mount(self, _: &Ctx) -> Result<(), BoxError> {
        Ok(())
    }
}

terret_core::register!(Images);
