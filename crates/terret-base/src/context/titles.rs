//! Names each session.

use terret_core::prelude::*;

/// Names each session.
#[derive(Deserialize, JsonSchema)]
struct Titles {}

#[async_trait]
impl Plugin for Titles {
    const NAME: &str = "Terret::Titles";

    async fn mount(self, _: &Ctx) -> Result<(), BoxError> {
        Ok(())
    }
}

terret_core::register!(Titles);
