//! The opening of the system prompt. Other rows add their own sections after it.

use std::sync::Arc;

use terret_core::log::Event;
use terret_core::prelude::*;
use terret_core::seam::{Section, Workspace};
use terret_core::session::{Flow, Step, TurnError};

const SOURCE: &str = "surroundings";

/// Tells the model what it is, and where.
#[derive(Deserialize, JsonSchema)]
struct Prompt {
    /// Replaces the built-in instructions.
    text: Option<String>,
    /// Follows them.
    append: Option<String>,
}

#[async_trait]
impl Plugin for Prompt {
    const NAME: &str = "Terret::Prompt";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.add::<dyn Section>(Arc::new(self));
        ctx.wrap::<Step>(News);
        Ok(())
    }
}

terret_core::register!(Prompt);

#[async_trait]
impl Section for Prompt {
    async fn render(&self, session: &Session) -> Option<String> {
        let instructions = self.text.as_deref().unwrap_or(include_str!("prompt.md"));
        let parts = [instructions, self.append.as_deref().unwrap_or_default(), &surroundings(session)];
        Some(parts.map(str::trim).into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n"))
    }
}

/// The system prompt stays as it was logged, so a new day, or the folder of a fork, is told in a message.
struct News;

#[async_trait]
impl Wrap<Step> for News {
    async fn wrap(&self, step: Step, next: Next<'_, Step>) -> Result<Flow, TurnError> {
        if step.number == 1 {
            let now = surroundings(&step.session);
            if !is_known(&step.session, &now) {
                step.session.stage([Event::context(SOURCE, now)]).await?;
            }
        }
        next.run(step).await
    }
}

fn is_known(session: &Session, surroundings: &str) -> bool {
    let told = session.state(|state| state.conversation.last_word_of(SOURCE));
    told.is_none_or(|told| told.contains(&*session.ctx().redact(surroundings)))
}

fn surroundings(session: &Session) -> String {
    let (folder, today) = (session.cwd().display(), jiff::Timestamp::now().strftime("%F"));
    let mut text = format!("Working folder: {folder}\nSystem: {}\nDate: {today}", std::env::consts::OS);
    if let Some(workspace) = session.ctx().find::<Workspace>().filter(|it| it.roots() != [session.cwd()]) {
        let roots: Vec<_> = workspace.roots().iter().map(|root| root.to_string_lossy()).collect();
        text += "\nFolders that you may use: ";
        text += &if roots.is_empty() { format!("none. {}", workspace.remedy()) } else { roots.join(", ") };
    }
    text
}
