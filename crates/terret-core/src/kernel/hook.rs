use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::{Ctx, Registration};

/// A hook that is told of each `E`, and can change nothing. It must not block.
pub trait Observe<E>: Send + Sync + 'static {
    /// Called once for each event, in row order.
    fn observe(&self, event: &E);
}

impl<E, F: Fn(&E) + Send + Sync + 'static> Observe<E> for F {
    fn observe(&self, event: &E) {
        self(event);
    }
}

/// A piece of work that rows can wrap.
pub trait Operation: Send + 'static {
    /// What the work gives back.
    type Output: Send;
}

/// A hook around an [`Operation`]. The first row is the outermost.
#[async_trait]
pub trait Wrap<Op: Operation>: Send + Sync + 'static {
    /// Does the work by calling `next` once, several times or not at all.
    async fn wrap(&self, op: Op, next: Next<'_, Op>) -> Op::Output;
}

type Work<'a, Op> = dyn Fn(Op) -> BoxFuture<'a, <Op as Operation>::Output> + Sync + 'a;

/// The hooks of later rows, and inside them the work itself.
pub struct Next<'a, Op: Operation> {
    hooks: &'a [Arc<dyn Wrap<Op>>],
    work: &'a Work<'a, Op>,
}

impl<Op: Operation> Next<'_, Op> {
    /// Runs the rest.
    pub async fn run(&self, op: Op) -> Op::Output {
        match self.hooks.split_first() {
            Some((hook, hooks)) => hook.wrap(op, Next { hooks, work: self.work }).await,
            None => (self.work)(op).await,
        }
    }
}

impl Ctx {
    /// Registers an observer of `E`.
    pub fn observe<E: 'static>(&self, observer: impl Observe<E>) -> Registration {
        self.add::<dyn Observe<E>>(Arc::new(observer))
    }

    /// Tells every observer of `E`.
    pub fn emit<E: 'static>(&self, event: &E) {
        self.all::<dyn Observe<E>>().iter().for_each(|observer| observer.observe(event));
    }

    /// Registers a hook around `Op`.
    pub fn wrap<Op: Operation>(&self, hook: impl Wrap<Op>) -> Registration {
        self.add::<dyn Wrap<Op>>(Arc::new(hook))
    }

    /// Does `work` inside every hook that wraps `Op`.
    pub async fn dispatch<Op: Operation, F: Future<Output = Op::Output> + Send>(
        &self,
        op: Op,
        work: impl Fn(Op) -> F + Sync,
    ) -> Op::Output {
        let hooks = self.all::<dyn Wrap<Op>>();
        Next { hooks: &hooks, work: &|op| Box::pin(work(op)) }.run(op).await
    }
}
