//! Runs a prompt that begins with a slash command, and adds `/status`.

use std::sync::Arc;

use terret_core::log::{Content, Event, Stop, Usage};
use terret_core::model::{Models, Role};
use terret_core::prelude::*;
use terret_core::seam::{Command, CommandInfo, CommandResult, Sandbox, SessionOption, Workspace};
use terret_core::session::{Turn, TurnError};

/// Runs the slash commands that rows register. A prompt that names none of them goes to the model as it is.
#[derive(Deserialize, JsonSchema)]
struct Commands {}

#[async_trait]
impl Plugin for Commands {
    const NAME: &str = "Terret::Commands";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.wrap(self);
        ctx.add::<dyn Command>(Arc::new(Status));
        Ok(())
    }
}

terret_core::register!(Commands);

#[async_trait]
impl Wrap<Turn> for Commands {
    async fn wrap(&self, mut turn: Turn, next: Next<'_, Turn>) -> Result<Stop, TurnError> {
        let Some((command, line, input)) = invoked(&turn) else { return next.run(turn).await };
        turn.prompt.remove(0);
        turn.session.log(Event::Command { line }).await?;
        match command.run(&turn, &input).await? {
            CommandResult::Output(text) => {
                turn.session.log(Event::CommandOutput { text }).await?;
                Ok(Stop::EndTurn)
            }
            CommandResult::Prompt(text) => {
                turn.session.post(Event::context(format!("/{}", command.info().name), text));
                next.run(turn).await
            }
        }
    }
}

/// The command that the prompt begins with, the whole line, and what follows the name.
fn invoked(turn: &Turn) -> Option<(Arc<dyn Command>, String, String)> {
    // A subagent's prompt is written by a model, and commands are the user's.
    let Content::Text { text } = turn.prompt.first().filter(|_| turn.session.parent().is_none())? else { return None };
    let words = text.trim().strip_prefix('/')?;
    let (name, input) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
    let command = turn.session.ctx().all::<dyn Command>().iter().find(|command| command.info().name == name)?.clone();
    Some((command, text.trim().to_owned(), input.trim().to_owned()))
}

struct Status;

#[async_trait]
impl Command for Status {
    fn info(&self) -> CommandInfo {
        CommandInfo::new("status", "Show the model, context, cost and sandbox")
    }

    async fn run(&self, Turn { session, .. }: &Turn, _: &str) -> Result<CommandResult, BoxError> {
        let ctx = session.ctx();
        let (used, usage) = session.state(|state| (state.conversation.measured, state.usage));
        let mut lines = vec![("Session", session.id().to_string())];
        match ctx.get::<dyn Models>()?.resolve(session, Role::Main).await.map(|model| model.info()) {
            Ok(model) => {
                let used = used.map_or("not measured yet,".into(), |(tokens, _)| tokens.to_string());
                lines.extend([("Model", model.id), ("Context", format!("{used} of {} tokens", model.window))]);
            }
            Err(error) => lines.push(("Model", error.to_string())),
        }
        lines.push(("Cost", spent(&usage)));
        let options = ctx.all::<dyn SessionOption>();
        let mode = options.iter().find(|option| option.key() == "mode").and_then(|option| option.view(session));
        lines.extend(mode.map(|mode| ("Mode", mode.current)));
        lines
            .push(("Sandbox", ctx.find::<dyn Sandbox>().map_or("none, so no command runs".into(), |it| it.describe())));
        lines.extend(ctx.find::<Workspace>().map(|workspace| ("Workspace", granted(&workspace))));
        let lines: Vec<_> = lines.iter().map(|(label, value)| format!("- **{label}:** {value}")).collect();
        Ok(CommandResult::Output(lines.join("\n")))
    }
}

fn spent(usage: &Usage) -> String {
    let cost = usage.cost.or((usage.tokens() == 0).then_some(0.0));
    let cost = cost.map_or("unknown price".into(), |dollars| format!("${dollars:.4}"));
    format!("{cost}, for {} tokens in ({} cached) and {} out", usage.input, usage.cache_read, usage.output)
}

fn granted(workspace: &Workspace) -> String {
    let roots: Vec<_> = workspace.roots().iter().map(|root| format!("`{}`", root.display())).collect();
    if roots.is_empty() { workspace.remedy().to_owned() } else { roots.join(", ") }
}
