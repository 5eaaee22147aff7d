use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use futures::future::BoxFuture;
use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Host, Service};

/// A service was missing, or provided twice.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ServiceError {
    /// No row provides the service.
    #[error("no row provides {0}; enable or add a row that does")]
    Missing(Service),
    /// The scope already holds the service.
    #[error("{0} is already provided; disable one of the two rows that provide it")]
    Duplicate(Service),
}

/// A typed registry: for each type, an ordered list of values. A service is a list with one entry.
///
/// A ctx belongs to a row or a session, and what is registered through it is undone when that owner ends.
#[derive(Clone)]
pub struct Ctx {
    registry: Arc<Registry>,
    owner: Arc<Owner>,
}

struct Registry {
    host: Arc<Host>,
    parent: Option<Arc<Registry>>,
    lists: RwLock<BTreeMap<TypeId, Box<dyn Any + Send + Sync>>>,
}

/// Where an entry sorts: by its row, then by when it was added.
type Place = (usize, u64);

struct List<T: ?Sized> {
    places: Vec<Place>,
    items: Arc<[Arc<T>]>,
}

#[derive(Default)]
struct Owner {
    rank: usize,
    undo: Mutex<Vec<BoxFuture<'static, ()>>>,
    tasks: TaskTracker,
    ending: CancellationToken,
}

impl Ctx {
    /// The machine that Terret runs on.
    pub fn host(&self) -> &Arc<Host> {
        &self.registry.host
    }

    /// The service `T`, from the nearest scope that provides it.
    pub fn get<T: ?Sized + Send + Sync + 'static>(&self) -> Result<Arc<T>, ServiceError> {
        self.find().ok_or(ServiceError::Missing(Service::of::<T>()))
    }

    /// Like [`get`](Self::get), for a service that may be absent.
    pub fn find<T: ?Sized + Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        std::iter::successors(Some(&*self.registry), |registry| registry.parent.as_deref())
            .find_map(|registry| registry.own::<T>()?.first().cloned())
    }

    /// Every `T`, in row order; a child scope's own follow those of its parent.
    pub fn all<T: ?Sized + Send + Sync + 'static>(&self) -> Arc<[Arc<T>]> {
        self.registry.all()
    }

    /// Provides the service `T`. A child scope may shadow a service of its parent.
    pub fn provide<T: ?Sized + Send + Sync + 'static>(&self, service: Arc<T>) -> Result<Registration, ServiceError> {
        self.insert(service, true).map_err(|_| ServiceError::Duplicate(Service::of::<T>()))
    }

    /// Adds to the list of `T`.
    pub fn add<T: ?Sized + Send + Sync + 'static>(&self, item: Arc<T>) -> Registration {
        self.insert(item, false).unwrap_or_else(|_| unreachable!("only a service refuses an entry"))
    }

    /// This scope's own `T`, made on first use and dropped when the scope ends. Parents are not consulted.
    pub fn local<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.registry.own::<T>().and_then(|items| items.first().cloned()).unwrap_or_else(|| {
            let made = Arc::new(T::default());
            self.insert(made.clone(), true).map_or_else(|first| first, |_| made)
        })
    }

    /// Runs `cleanup` when the owner ends, before anything that was registered earlier is undone.
    pub fn on_end(&self, cleanup: impl Future<Output = ()> + Send + 'static) {
        self.owner.undo.lock().push(Box::pin(cleanup));
    }

    /// Runs a background task, which is dropped and joined when the owner ends.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.owner.tasks.spawn(self.owner.ending.clone().run_until_cancelled_owned(task));
    }

    /// A scope that sees all of this one, and keeps its own additions to itself.
    pub fn child(&self) -> Scope {
        Scope::over(self.host().clone(), Some(self.registry.clone()))
    }

    /// The same registry, written to by the row at position `rank`.
    pub(super) fn for_row(&self, rank: usize) -> Scope {
        Scope(Self { registry: self.registry.clone(), owner: Arc::new(Owner { rank, ..Owner::default() }) })
    }

    /// Fails with the present entry if `sole` is set and there is one.
    fn insert<T: ?Sized + Send + Sync + 'static>(&self, item: Arc<T>, sole: bool) -> Result<Registration, Arc<T>> {
        static ADDED: AtomicU64 = AtomicU64::new(0);
        let place = (self.owner.rank, ADDED.fetch_add(1, Ordering::Relaxed));
        self.registry.edit(|places, items: &mut Vec<Arc<T>>| match items.first() {
            Some(first) if sole => Err(first.clone()),
            _ => {
                let at = places.partition_point(|other| *other < place);
                places.insert(at, place);
                items.insert(at, item);
                Ok(())
            }
        })?;
        let registration =
            Registration { registry: Arc::downgrade(&self.registry), place, remove: Registry::remove::<T> };
        let undo = registration.clone();
        self.on_end(async move { undo.remove() });
        Ok(registration)
    }
}

impl Registry {
    fn own<T: ?Sized + Send + Sync + 'static>(&self) -> Option<Arc<[Arc<T>]>> {
        Some(self.lists.read().get(&TypeId::of::<T>())?.downcast_ref::<List<T>>()?.items.clone())
    }

    fn all<T: ?Sized + Send + Sync + 'static>(&self) -> Arc<[Arc<T>]> {
        match (self.parent.as_ref().map(|parent| parent.all::<T>()), self.own::<T>()) {
            (Some(inherited), Some(own)) => inherited.iter().chain(&*own).cloned().collect(),
            (inherited, own) => inherited.or(own).unwrap_or_default(),
        }
    }

    /// Lists are read far more often than changed, so a change makes a new snapshot.
    fn edit<T: ?Sized + Send + Sync + 'static, R>(
        &self,
        change: impl FnOnce(&mut Vec<Place>, &mut Vec<Arc<T>>) -> R,
    ) -> R {
        let mut lists = self.lists.write();
        let old = lists.get(&TypeId::of::<T>()).and_then(|list| list.downcast_ref::<List<T>>());
        let (mut places, mut items) = old.map(|list| (list.places.clone(), list.items.to_vec())).unwrap_or_default();
        let result = change(&mut places, &mut items);
        let replaced = lists.insert(TypeId::of::<T>(), Box::new(List { places, items: items.into() }));
        // An entry's destructor may use the ctx.
        drop(lists);
        drop(replaced);
        result
    }

    fn remove<T: ?Sized + Send + Sync + 'static>(&self, place: Place) {
        self.edit(|places, items: &mut Vec<Arc<T>>| {
            if let Ok(at) = places.binary_search(&place) {
                places.remove(at);
                items.remove(at);
            }
        });
    }
}

/// One entry in a [`Ctx`]. Dropping this handle leaves the entry in place.
#[derive(Clone)]
pub struct Registration {
    registry: Weak<Registry>,
    place: Place,
    remove: fn(&Registry, Place),
}

impl Registration {
    /// Takes the entry out before its owner ends.
    pub fn remove(self) {
        if let Some(registry) = self.registry.upgrade() {
            (self.remove)(&registry, self.place);
        }
    }
}

/// The owner of a [`Ctx`]: the one handle that can end it.
pub struct Scope(Ctx);

impl Scope {
    pub(super) fn root(host: Arc<Host>) -> Self {
        Self::over(host, None)
    }

    fn over(host: Arc<Host>, parent: Option<Arc<Registry>>) -> Self {
        let registry = Arc::new(Registry { host, parent, lists: RwLock::default() });
        Self(Ctx { registry, owner: Arc::new(Owner { rank: usize::MAX, ..Owner::default() }) })
    }

    /// The ctx that this scope owns.
    pub fn ctx(&self) -> &Ctx {
        &self.0
    }

    /// Stops the scope's tasks, then undoes its registrations and runs its cleanups, newest first.
    pub async fn end(&self) {
        let owner = &self.0.owner;
        owner.ending.cancel();
        owner.tasks.close();
        owner.tasks.wait().await;
        while let Some(undo) = { owner.undo.lock().pop() } {
            undo.await;
        }
    }
}
