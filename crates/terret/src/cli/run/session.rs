//! Choosing the session of a run, and setting it up.

use std::path::PathBuf;

use terret_core::kernel::ServiceError;
use terret_core::log::{Content, Event, ListQuery, Message, SessionId, SessionInfo, State, StoreError};
use terret_core::seam::{SessionOption, Workspace};
use terret_core::session::Sessions;
use terret_core::{Ctx, Session};

use super::Args;
use crate::cli::{Failure, terminal};

/// Gives the session with the prompt, which may be empty only if the session has a turn to finish.
pub(super) async fn open(
    ctx: &Ctx,
    args: &Args,
    prompt: Vec<Content>,
    model_chosen: bool,
) -> Result<(Session, Vec<Content>), Failure> {
    let lacking = |error: ServiceError| Failure::Usage(format!("{error}, or put `terret` in the profile's `bundles`"));
    let sessions = ctx.get::<Sessions>().map_err(lacking)?;
    let stored = match &args.resume {
        Some(id) => Some(resume(&sessions, SessionId(id.clone())).await?),
        None if args.newest => Some(resume(&sessions, newest(&sessions, folder(ctx)).await?).await?),
        None => None,
    };
    if prompt.is_empty() && !stored.as_ref().is_some_and(|session| session.state(awaits_the_model)) {
        return Err(Failure::Usage(
            "there is no task; give one, as in `trt run \"fix the tests\"`, or pipe it in".into(),
        ));
    }
    let session = match &stored {
        Some(session) => session.clone(),
        None => sessions.create(SessionInfo::new(folder(ctx))).await?,
    };

    let own_choices = ["provider", "model"].into_iter().filter(|key| model_chosen && session.setting(key).is_some());
    let mut changes: Vec<_> = own_choices.map(|key| Event::Setting { key: key.into(), value: None }).collect();
    match change_mode(&session, args.mode.as_deref()).await {
        Ok(events) => changes.extend(events),
        Err(refusal) if stored.is_none() => return sessions.delete(session.id()).await.map(|()| Err(refusal))?,
        Err(refusal) => return Err(refusal),
    }
    session.append(changes).await?;
    announce_folder(&session);
    Ok((session, prompt))
}

async fn resume(sessions: &Sessions, id: SessionId) -> Result<Session, Failure> {
    sessions.open(&id).await.map_err(|error| match error {
        StoreError::NotFound => Failure::Usage(format!("`{id}`: {error}")),
        error => error.into(),
    })
}

async fn newest(sessions: &Sessions, folder: PathBuf) -> Result<SessionId, Failure> {
    let none = format!("there is no session to continue in {}; `trt sessions list` shows the others", folder.display());
    let query = ListQuery { cwd: Some(folder), limit: Some(1), ..ListQuery::default() };
    sessions.store().list(&query).await?.pop().map(|info| info.id).ok_or(Failure::Usage(none))
}

fn awaits_the_model(state: &State) -> bool {
    let last = state.conversation.messages().pop();
    last.is_some_and(|message| !matches!(*message, Message::Assistant { .. }))
}

/// The start folder if the workspace holds it, or else the workspace's first folder.
fn folder(ctx: &Ctx) -> PathBuf {
    let (here, workspace) = (ctx.host().cwd(), ctx.find::<Workspace>());
    let elsewhere = workspace.as_deref().filter(|workspace| workspace.root_of(here).is_none());
    elsewhere.and_then(|workspace| workspace.roots().first().cloned()).unwrap_or_else(|| here.into())
}

fn announce_folder(session: &Session) {
    let Some(workspace) = session.ctx().find::<Workspace>() else { return };
    let folder = session.cwd().canonicalize().unwrap_or_else(|_| session.cwd().into());
    if workspace.root_of(&folder).is_none() {
        terminal::tell(&format!("warning: the agent cannot work in {}. {}", folder.display(), workspace.remedy()));
    } else if folder != session.ctx().host().cwd() {
        terminal::tell(&format!("Working in {}", folder.display()));
    }
}

async fn change_mode(session: &Session, mode: Option<&str>) -> Result<Vec<Event>, Failure> {
    let Some(mode) = mode else { return Ok(Vec::new()) };
    let options = session.ctx().all::<dyn SessionOption>();
    let changed = match options.iter().find(|option| option.key() == "mode") {
        Some(option) => option.change(session, mode).await,
        None => Err("this profile has no modes; enable its `modes` row".into()),
    };
    changed.map_err(|error| Failure::Usage(format!("--mode: {error}")))
}
