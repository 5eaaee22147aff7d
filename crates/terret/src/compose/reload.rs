use std::sync::Arc;

use async_trait::async_trait;
use terret_core::kernel::{BoxError, Profile, Runtime};
use terret_core::session::Sessions;
use tokio::sync::Mutex;

use super::{Composition, Error};

/// A profile that boots afresh when its files have changed.
pub(crate) struct Reloading(Mutex<Booted>);

struct Booted {
    composition: Composition,
    newest: Arc<Runtime>,
    /// Runtimes of earlier versions of the profile, which sessions may still use.
    earlier: Vec<Arc<Runtime>>,
}

impl Reloading {
    pub(crate) async fn boot(composition: Composition) -> Result<Self, Error> {
        let newest = Arc::new(composition.boot().await?);
        Ok(Self(Mutex::new(Booted { composition, newest, earlier: Vec::new() })))
    }

    pub(crate) async fn shutdown(&self) {
        let booted = self.0.lock().await;
        futures::future::join_all(booted.earlier.iter().chain([&booted.newest]).map(|runtime| runtime.shutdown()))
            .await;
    }
}

#[async_trait]
impl Profile for Reloading {
    /// A broken edit changes nothing here, and is reported until it is mended.
    async fn current(&self) -> Result<Arc<Runtime>, BoxError> {
        let Booted { composition, newest, earlier } = &mut *self.0.lock().await;
        if let Some(files) = composition.files.changed()? {
            let edited = Composition::of(composition.options.clone(), composition.host.clone(), files)?;
            if edited.rows != composition.rows {
                let runtime = Arc::new(edited.boot().await?);
                for unused in earlier.extract_if(.., |runtime| is_unused(runtime)).collect::<Vec<_>>() {
                    unused.shutdown().await;
                }
                earlier.push(std::mem::replace(newest, runtime));
            }
            *composition = edited;
        }
        Ok(newest.clone())
    }
}

fn is_unused(runtime: &Arc<Runtime>) -> bool {
    Arc::strong_count(runtime) == 1 && runtime.ctx().find::<Sessions>().is_none_or(|open| open.all().is_empty())
}
