use terret_core::Ctx;
use terret_core::kernel::BoxError;

#[derive(clap::Subcommand)]
pub(crate) enum Command {}

pub(crate) async fn run(command: Command, _ctx: &Ctx) -> Result<(), BoxError> {
    match command {}
}
