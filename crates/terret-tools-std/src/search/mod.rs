//! Glob and Grep, in process and in parallel, on ripgrep's crates.

mod glob;
mod grep;
mod listing;
mod long_lines;
mod scan;
mod walk;

use terret_core::prelude::*;
use terret_core::seam::{Fs, Workspace};

/// Adds the tools `Glob` and `Grep`.
#[derive(Deserialize, JsonSchema)]
struct Search {}

#[async_trait]
impl Plugin for Search {
    const NAME: &str = "Terret::Std::Search";
    const NEEDS: &[Service] = &[Service::of::<dyn Fs>(), Service::of::<Workspace>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.tool(glob::GlobTool);
        ctx.tool(grep::GrepTool);
        Ok(())
    }
}

terret_core::register!(Search);
