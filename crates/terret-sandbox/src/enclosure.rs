//! Keeps one session's sandbox true to its promises from one command to the next.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use terret_core::log::{Event, Level};
use terret_core::prelude::*;
use terret_core::seam::{Enclosure, Process, SandboxError, Spec};
use terret_core::session::Logged;
use tokio::sync::Mutex;

use crate::policy::Policy;
use crate::proxy::Gate;
use crate::row::{Boot, Confining, Instance, cannot_start};
use crate::watch::{Audit, Covers, Shield, Sight, shielded};

/// A look at the workspace that took less than this is not worth a thread the next time.
const QUICK: Duration = Duration::from_millis(2);
const MOST_NOTES: usize = 10;

/// What the model is to be told after its next command.
#[derive(Default)]
pub(crate) struct Notes(parking_lot::Mutex<Vec<String>>);

impl Notes {
    pub(crate) fn tell(&self, note: String) -> String {
        let mut notes = self.0.lock();
        if notes.len() < MOST_NOTES && !notes.contains(&note) {
            notes.push(note.clone());
        }
        note
    }
}

pub(crate) struct Supervised {
    row: Arc<Confining>,
    policy: Arc<Policy>,
    session: Session,
    gate: Option<Arc<Gate>>,
    notes: Arc<Notes>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    instance: Option<Arc<dyn Instance>>,
    /// The covers that it has in force.
    held: Covers,
    audit: Audit,
    audited: Option<SystemTime>,
    /// A command has begun, and has not been seen to end.
    commanding: bool,
    /// A command has failed or a turn has ended, after which the user may fetch what was missing.
    outdated: bool,
    stopped: bool,
}

impl Supervised {
    pub(crate) async fn start(
        row: Arc<Confining>,
        policy: Arc<Policy>,
        session: &Session,
    ) -> Result<Arc<Self>, SandboxError> {
        let notes = Arc::<Notes>::default();
        let gate =
            (!row.grants.online).then(|| Arc::new(Gate::new(row.grants.hosts.clone(), session.clone(), notes.clone())));
        let this = Arc::new(Self { row, policy, session: session.clone(), gate, notes, state: Mutex::default() });
        this.prepare(&mut *this.state.lock().await).await?;

        // A job may run for days, and what changes between turns is far more likely to be the user's doing.
        let weak = Arc::downgrade(&this);
        session.ctx().observe(move |logged: &Logged| {
            let ended = logged.records.iter().any(|record| matches!(record.event, Event::TurnEnded { .. }));
            let Some(this) = weak.upgrade().filter(|_| ended) else { return };
            if logged.session.parent().is_none() {
                this.gate.iter().for_each(|gate| gate.withdraw_question());
            }
            // A subagent's scope ends with its turn, and would take the review with it.
            logged.session.root().ctx().spawn(async move {
                let mut state = this.state.lock().await;
                state.outdated = true;
                this.settle(&mut state).await;
            });
        });
        Ok(this)
    }

    /// Makes sure of a running sandbox that covers the workspace as it now is.
    async fn prepare(&self, state: &mut State) -> Result<Arc<dyn Instance>, SandboxError> {
        if state.stopped {
            return Err(cannot_start("the session has closed"));
        }
        let wanted = self.review(state, state.commanding).await.covers(&state.audit);
        state.held.retain(|cover| wanted.contains(cover));
        let missing: Covers = wanted.difference(&state.held).cloned().collect();
        if state.instance.is_none() || missing.iter().any(|cover| cover.shield == Shield::Hide) {
            let mut hidden = shielded(&wanted, Shield::Hide);
            hidden.retain(|path| self.policy.workspace.root_of(path).is_some());
            // A command may have spoilt the private home, which costs only git's conveniences.
            let _ = self.policy.brief_git(&hidden);
        }
        if let Some(instance) = state.instance.clone() {
            let Some(reason) = self.keep(&*instance, missing, &mut state.held).await else { return Ok(instance) };
            instance.stop().await;
            state.instance = None;
            self.report(format!(
                "The sandbox was restarted, as {reason}. Its jobs, terminals and temporary files are gone."
            ))
            .await;
        }
        let (session, policy, grants) = (&self.session, &self.policy, &self.row.grants);
        let booted = self.row.backend.boot(Boot { session, policy, grants, covers: wanted, gate: self.gate.as_ref() });
        let (instance, held) = booted.await.map_err(cannot_start)?;
        state.held = held;
        Ok(state.instance.insert(instance).clone())
    }

    /// Adds the missing covers to a running sandbox, or says why it has to be replaced.
    async fn keep(&self, instance: &dyn Instance, missing: Covers, held: &mut Covers) -> Option<String> {
        if !instance.is_alive().await {
            return Some("it had stopped unexpectedly".into());
        }
        if !missing.is_empty() {
            match instance.cover(missing.clone()).await {
                Ok(added) => held.extend(added),
                Err(error) => return Some(format!("it could not be updated ({error})")),
            }
        }
        // What is not closed is still audited, but nothing makes up for a secret in plain sight.
        let exposed = missing.iter().find(|cover| cover.shield == Shield::Hide && !held.contains(cover));
        exposed.map(|cover| format!("{} had to be hidden", cover.path.display()))
    }

    /// Looks at the workspace, and undoes what commands did to git's hooks and config. Unless the sandbox can tell
    /// whether it wrote anything, a change is put down to a command only if one is `suspected`.
    async fn review(&self, state: &mut State, suspected: bool) -> Sight {
        let began = SystemTime::now();
        let mut sight = self.look(state).await;
        if let Some(findings) = state.audit.inspect(&sight, &state.held) {
            let last_write = match &state.instance {
                Some(instance) => instance.last_write().await,
                None => None,
            };
            let blamed = last_write.map_or(suspected, |written| Some(written) >= state.audited);
            let undone = blamed.then(|| state.audit.undo(findings, &state.held, &self.policy)).flatten();
            if undone.is_some() {
                sight = self.look(state).await;
            }
            state.audit.accept(&sight, &self.policy);
            if let Some(undone) = undone {
                self.report(undone).await;
            }
        }
        state.audited = Some(began);
        sight
    }

    async fn look(&self, state: &State) -> Sight {
        let (began, policy, known) = (Instant::now(), self.policy.clone(), state.audit.git_folders.clone());
        let sight = match self.row.quick.load(Ordering::Relaxed) {
            true => None,
            false => tokio::task::spawn_blocking(move || Sight::take(&policy, &known)).await.ok(),
        };
        let sight = sight.unwrap_or_else(|| Sight::take(&self.policy, &state.audit.git_folders));
        self.row.quick.store(began.elapsed() < QUICK, Ordering::Relaxed);
        sight
    }

    /// Reviews what a command that was never seen to end has done.
    async fn settle(&self, state: &mut State) {
        if state.commanding {
            self.review(state, true).await;
            // Only now, so that a review which is dropped half way is made again.
            state.commanding = false;
        }
    }

    /// Tells the user now, and the model with the next result.
    async fn report(&self, text: String) {
        let _ = self.session.log(Event::notice(Level::Warning, self.notes.tell(text))).await;
    }
}

#[async_trait]
impl Enclosure for Supervised {
    async fn spawn(&self, mut spec: Spec) -> Result<Process, SandboxError> {
        // The folder may be known by a link that the sandbox does not have.
        if !self.policy.grants(&spec.cwd) {
            spec.cwd = spec.cwd.canonicalize().ok().filter(|real| self.policy.grants(real)).unwrap_or(spec.cwd);
        }
        let mut state = self.state.lock().await;
        let instance = match state.instance.clone() {
            Some(instance) if !state.stopped && instance.is_alive().await => instance,
            _ => self.prepare(&mut state).await?,
        };
        drop(state);
        instance.spawn(spec).await
    }

    async fn before_command(&self) -> Result<(), SandboxError> {
        self.gate.iter().for_each(|gate| gate.forget_answers());
        let mut state = self.state.lock().await;
        let instance = self.prepare(&mut state).await?;
        if std::mem::take(&mut state.outdated) {
            instance.refresh().await;
        }
        state.commanding = true;
        Ok(())
    }

    async fn after_command(&self, failure: Option<&str>) -> Option<String> {
        let mut state = self.state.lock().await;
        state.commanding = true;
        state.outdated |= failure.is_some();
        self.settle(&mut state).await;
        let mut notes = std::mem::take(&mut *self.notes.0.lock());
        if let Some(output) = failure {
            notes.extend(self.policy.explain(output, &shielded(&state.held, Shield::Hide), self.row.grants.online));
        }
        (!notes.is_empty()).then(|| notes.join("\n"))
    }

    async fn stop(&self) {
        let mut state = self.state.lock().await;
        state.stopped = true;
        let Some(instance) = state.instance.clone() else { return };
        let wrote = instance.last_write().await.is_some_and(|written| Some(written) >= state.audited);
        instance.stop().await;
        state.instance = None;
        state.commanding |= wrote;
        self.settle(&mut state).await;
    }
}
