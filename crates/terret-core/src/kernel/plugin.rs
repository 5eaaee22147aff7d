use std::any::{TypeId, type_name};
use std::fmt;

use async_trait::async_trait;
use futures::future::BoxFuture;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{BoxError, ConfigError, Ctx, Host, parse_config};

/// What a row mounts. The type is the row's config, and its doc comments are the row's reference.
///
/// Make it known with [`register!`](crate::register).
#[async_trait]
pub trait Plugin: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    /// The name that rows use, such as `Terret::Fortune::Tool`.
    const NAME: &'static str;
    /// The services that `mount` provides.
    const PROVIDES: &'static [Service] = &[];
    /// The services that must be mounted first. Lists, such as tools and guards, are never needed.
    const NEEDS: &'static [Service] = &[];

    /// Registers what the row adds. This is on the start-up path, so put off anything slow until first use.
    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError>;

    /// What `trt doctor` should say about this row. It is called without mounting anything.
    async fn diagnose(self, _host: &Host) -> Vec<Finding> {
        Vec::new()
    }
}

/// One line of `trt doctor`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finding {
    /// Something that works.
    Ready(String),
    /// Something that is not available, and how to get it.
    Unavailable(String),
}

/// Names a service by its type.
#[derive(Clone, Copy)]
pub struct Service {
    id: TypeId,
    name: fn() -> &'static str,
}

impl Service {
    /// The service `T`, such as `dyn Fs`.
    pub const fn of<T: ?Sized + 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T> }
    }
}

impl PartialEq for Service {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str((self.name)().rsplit("::").next().unwrap_or_default())
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A plugin with its config read, and its type erased.
pub(super) trait Configured: Send {
    fn mount<'a>(self: Box<Self>, ctx: &'a Ctx) -> BoxFuture<'a, Result<(), BoxError>>;
    fn diagnose<'a>(self: Box<Self>, host: &'a Host) -> BoxFuture<'a, Vec<Finding>>;
}

impl<P: Plugin> Configured for P {
    fn mount<'a>(self: Box<Self>, ctx: &'a Ctx) -> BoxFuture<'a, Result<(), BoxError>> {
        Plugin::mount(*self, ctx)
    }

    fn diagnose<'a>(self: Box<Self>, host: &'a Host) -> BoxFuture<'a, Vec<Finding>> {
        Plugin::diagnose(*self, host)
    }
}

/// What is known of a linked plugin without running it.
pub struct Descriptor {
    /// See [`Plugin::NAME`].
    pub name: &'static str,
    /// The crate that registered it.
    pub package: &'static str,
    /// See [`Plugin::PROVIDES`].
    pub provides: &'static [Service],
    /// See [`Plugin::NEEDS`].
    pub needs: &'static [Service],
    schema: fn() -> Schema,
    pub(super) configure: fn(&Value) -> Result<Box<dyn Configured>, ConfigError>,
}

inventory::collect!(Descriptor);

impl Descriptor {
    #[doc(hidden)]
    pub const fn of<P: Plugin>(package: &'static str) -> Self {
        Self {
            name: P::NAME,
            package,
            provides: P::PROVIDES,
            needs: P::NEEDS,
            schema: || schemars::schema_for!(P),
            configure: |config| Ok(Box::new(parse_config::<P>(config)?)),
        }
    }

    /// Every linked plugin, by name. Link order differs between builds, so nothing may depend on it.
    pub fn linked() -> Vec<&'static Self> {
        let mut linked: Vec<_> = inventory::iter::<Self>().collect();
        linked.sort_by_key(|plugin| (plugin.name, plugin.package));
        linked
    }

    /// The JSON Schema of the plugin's config.
    pub fn schema(&self) -> Schema {
        (self.schema)()
    }

    /// See [`Plugin::diagnose`].
    pub async fn diagnose(&self, config: &Value, host: &Host) -> Result<Vec<Finding>, ConfigError> {
        Ok((self.configure)(config)?.diagnose(host).await)
    }
}

/// A named list of rows that a crate ships, as YAML. Make it known with [`bundle!`](crate::bundle).
pub struct Bundle {
    /// The name that profiles use.
    pub name: &'static str,
    /// The crate that registered it.
    pub package: &'static str,
    /// The bundle file.
    pub yaml: &'static str,
}

inventory::collect!(Bundle);

impl Bundle {
    /// Every linked bundle, by name.
    pub fn linked() -> Vec<&'static Self> {
        let mut linked: Vec<_> = inventory::iter::<Self>().collect();
        linked.sort_by_key(|bundle| (bundle.name, bundle.package));
        linked
    }
}

/// Registers [`Plugin`] types at link time.
///
/// A crate that nothing mentions is not linked, so a program that wants its rows says `use the_crate as _;`.
#[macro_export]
macro_rules! register {
    ($($plugin:ty),+ $(,)?) => {
        $($crate::inventory::submit! { $crate::kernel::Descriptor::of::<$plugin>(env!("CARGO_PKG_NAME")) })+
    };
}

/// Registers a [`Bundle`] at link time: `bundle!("my-tool", include_str!("../config/bundle.yml"));`.
#[macro_export]
macro_rules! bundle {
    ($name:expr, $yaml:expr $(,)?) => {
        $crate::inventory::submit! {
            $crate::kernel::Bundle { name: $name, package: env!("CARGO_PKG_NAME"), yaml: $yaml }
        }
    };
}
