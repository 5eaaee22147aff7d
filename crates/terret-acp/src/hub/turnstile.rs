use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use terret_core::log::SessionId;
use tokio::sync::OwnedMutexGuard;

type Lock = Arc<tokio::sync::Mutex<()>>;

/// Lets one task at a time work on each session, in the order that they came.
#[derive(Default)]
pub(crate) struct Turnstile(Mutex<HashMap<SessionId, Lock>>);

/// A task's place at a [`Turnstile`].
pub(crate) struct Pass<'a> {
    turnstile: &'a Turnstile,
    id: SessionId,
    held: Option<OwnedMutexGuard<()>>,
}

impl Turnstile {
    pub(crate) async fn enter(&self, id: &SessionId) -> Pass<'_> {
        let mut pass = Pass { turnstile: self, id: id.clone(), held: None };
        let lock = self.0.lock().entry(id.clone()).or_default().clone();
        pass.held = Some(lock.lock_owned().await);
        pass
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.held = None;
        let mut locks = self.turnstile.0.lock();
        if locks.get(&self.id).is_some_and(|lock| Arc::strong_count(lock) == 1) {
            locks.remove(&self.id);
        }
    }
}
