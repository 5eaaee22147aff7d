//! Lists skills.

use terret_core::prelude::*;

/// Lists skills.
#[derive(Deserialize, JsonSchema)]
struct Skills {}

#[async_trait]
impl Plugin for Skills {
    const NAME: &str = "Terret::Project::Skills";

    async fn mount(self, _: &Ctx) -> Result<(), BoxError> {
        Ok(())
    }
}

terret_core::register!(Skills);
