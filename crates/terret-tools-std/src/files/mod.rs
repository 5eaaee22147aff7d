//! Read, Write and Edit.

mod change;
mod closest;
mod diff;
mod edit;
mod read;
mod seen;
mod splice;
mod write;

use std::sync::Arc;

use terret_core::prelude::*;
use terret_core::seam::Fs;

use self::change::Changer;

/// The UTF-8 byte order mark. The model is not shown it, and files keep it.
const BOM: &[u8] = b"\xef\xbb\xbf";

/// Adds the tools `Read`, `Write` and `Edit`.
#[derive(Deserialize, JsonSchema)]
struct Files {}

#[async_trait]
impl Plugin for Files {
    const NAME: &str = "Terret::Std::Files";
    const NEEDS: &[Service] = &[Service::of::<dyn Fs>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let locks = Arc::default();
        ctx.tool(read::ReadTool);
        ctx.tool(Changer::<write::Args>::new(&locks));
        ctx.tool(Changer::<edit::Args>::new(&locks));
        Ok(())
    }
}

terret_core::register!(Files);
