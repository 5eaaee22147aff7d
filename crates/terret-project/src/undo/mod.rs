//! Takes turns back.

use terret_core::prelude::*;

/// Takes turns back.
#[derive(Deserialize, JsonSchema)]
struct Undo {}

#[async_trait]
impl Plugin for Undo {
    const NAME: &str = "Terret::Project::Undo";

    async fn mount(self, _: &Ctx) -> Result<(), BoxError> {
        Ok(())
    }
}

terret_core::register!(Undo);
