//! A process that outlives the call that started it: a job or a terminal. It ends with its session at the latest.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use terret_core::kernel::Hint;
use terret_core::prelude::*;
use terret_core::seam::{Control, Enclosure, Exit, Process, SandboxError, Signal};
use tokio::io::AsyncWrite;
use tokio::sync::watch;
use tokio::time::timeout;

use super::capture::Capture;
use super::drain::{self, Stream};
use super::{GRACE, annotate};

/// The most jobs, and the most terminals, that a session keeps.
const MOST: usize = 16;

pub(super) struct Background {
    pub(super) name: String,
    pub(super) input: tokio::sync::Mutex<Box<dyn AsyncWrite + Send + Unpin>>,
    control: Box<dyn Control>,
    enclosure: Arc<dyn Enclosure>,
    capture: Mutex<Capture>,
    /// It changes with each piece of output too. Only a call that is waiting holds a receiver.
    status: watch::Sender<Status>,
}

#[derive(Clone, Default)]
struct Status {
    exit: Option<Result<Exit, SandboxError>>,
    /// Nothing holds its output open any more.
    closed: bool,
    /// What the sandbox said at the exit, until it is reported.
    blocked: Option<String>,
}

impl Background {
    /// Gathers the process's output from now on. `unnoticed` is told how it ended, unless a call is waiting on it.
    pub(super) async fn watch(
        session: &Session,
        name: String,
        Process { stdin, stdout, stderr, control }: Process,
        unnoticed: impl FnOnce(String) + Send + 'static,
    ) -> Result<Arc<Self>, ToolError> {
        let (capture, enclosure) = (Capture::new(session.ctx()).into(), session.enclosure().await?);
        let this =
            Arc::new(Self { name, input: stdin.into(), control, enclosure, capture, status: Default::default() });
        session.ctx().spawn(this.clone().gather(stdout, stderr, unnoticed));
        Ok(this)
    }

    async fn gather(self: Arc<Self>, mut stdout: Stream, mut stderr: Stream, unnoticed: impl FnOnce(String)) {
        let keep = |bytes: &[u8]| {
            self.capture.lock().push(bytes);
            self.status.send_modify(|_| {});
        };
        let exit = drain::until_exit(&*self.control, (&mut stdout, keep), (&mut stderr, |_: &[u8]| {})).await.exit;
        let failure =
            (!exit.as_ref().is_ok_and(|exit| exit.success())).then(|| self.capture.lock().recent().to_owned());
        let blocked = self.enclosure.after_command(failure.as_deref()).await;
        if self.status.receiver_count() == 0 {
            unnoticed(ending(&exit));
        }
        self.status.send_modify(|status| (status.exit, status.blocked) = (Some(exit), blocked));
        tokio::join!(drain::until_closed(stdout, keep), drain::until_closed(stderr, |_| {}));
        self.status.send_modify(|status| status.closed = true);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.status.borrow().exit.is_some()
    }

    /// Waits for the exit, up to `limit`.
    pub(super) async fn wait(&self, limit: Duration) {
        let _ = timeout(limit, self.status.subscribe().wait_for(|status| status.exit.is_some())).await;
    }

    /// Waits until there is output and it has paused for `quiet`, or until the exit, up to `limit`.
    pub(super) async fn settle(&self, quiet: Duration, limit: Duration) {
        let mut changes = self.status.subscribe();
        let settled = async {
            while !self.has_ended() {
                if timeout(quiet, changes.changed()).await.is_err() && !self.capture.lock().recent().is_empty() {
                    break;
                }
            }
        };
        let _ = timeout(limit, settled).await;
    }

    /// Sends each signal in turn, until the process and all that it started are gone.
    pub(super) async fn stop(&self, signals: &[Signal]) {
        let mut status = self.status.subscribe();
        for &signal in signals {
            if !status.borrow().closed {
                self.control.signal(signal);
                let _ = timeout(GRACE, status.wait_for(|status| status.closed)).await;
            }
        }
    }

    /// The output since the last report, as `render` shows it, and how the process stands.
    pub(super) async fn report(&self, call: &Call, render: fn(String) -> String) -> Output {
        let Status { exit, mut blocked, .. } = self.status.borrow().clone();
        let text = render(self.capture.lock().take(call, exit.is_none()));
        match exit {
            Some(_) => self.status.send_modify(|status| status.blocked = None),
            None => blocked = self.enclosure.after_command(None).await,
        }
        let standing = format!("{} {}", self.name, exit.as_ref().map_or("is still running".into(), ending));
        let failed = exit.as_ref().is_some_and(|exit| !exit.as_ref().is_ok_and(|exit| exit.success()));
        Output {
            failed,
            exit: exit.and_then(Result::ok),
            ..annotate(text, [standing].into_iter().chain(blocked)).into()
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        // Dropping the control kills only a process that is still running, and not what an ended one left behind.
        if !self.status.borrow().closed {
            self.control.signal(Signal::Kill);
        }
    }
}

fn ending(exit: &Result<Exit, SandboxError>) -> String {
    exit.as_ref().map_or_else(|error| format!("was lost: {error}"), |exit| format!("has ended: {exit}"))
}

/// A session's processes of the kind `K`, oldest first.
#[derive(Default)]
pub(super) struct Table<K>(Mutex<Vec<Arc<Background>>>, PhantomData<K>);

impl<K> Table<K> {
    /// Makes sure that one more fits, by forgetting the oldest that has ended if need be.
    pub(super) fn make_room(&self) -> Result<(), ToolError> {
        let mut all = self.0.lock();
        if all.len() >= MOST {
            let ended = all.iter().position(|process| process.status.borrow().closed);
            all.remove(ended.ok_or_else(|| ToolError::new(format!("{MOST} are running already; stop one first")))?);
        }
        Ok(())
    }

    pub(super) fn add(&self, process: Arc<Background>) {
        self.0.lock().push(process);
    }

    pub(super) fn get(&self, name: &str) -> Result<Arc<Background>, ToolError> {
        let all = self.0.lock();
        all.iter().find(|process| process.name == name).cloned().ok_or_else(|| {
            let hint = Hint::new(name, all.iter().map(|process| &process.name));
            ToolError::new(format!("`{name}` is not known{hint}. Jobs and terminals end when Terret does."))
        })
    }

    pub(super) fn remove(&self, name: &str) {
        self.0.lock().retain(|process| process.name != name);
    }
}
