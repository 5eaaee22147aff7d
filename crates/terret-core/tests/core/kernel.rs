use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use terret_core::kernel::{Host, Operation, Row, Runtime, check};
use terret_core::prelude::*;

/// What the rows have done, in order.
#[derive(Default)]
struct Diary(Mutex<Vec<String>>);

struct Word(String);
struct Clock;
struct Hen;
struct Egg;

struct Greet(String);

impl Operation for Greet {
    type Output = String;
}

/// Adds its word to a list, wraps `Greet` in it, and notes its own end in the host's secrets, which outlast the ctx.
#[derive(Deserialize, JsonSchema)]
struct Says {
    word: String,
    #[serde(default)]
    fail: bool,
}

#[async_trait]
impl Plugin for Says {
    const NAME: &str = "Test::Says";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.local::<Diary>().0.lock().push(self.word.clone());
        ctx.add(Arc::new(Word(self.word.clone())));
        let (host, ended) = (ctx.host().clone(), format!("{} has ended", self.word));
        ctx.on_end(async move { host.keep_secret(&ended) });
        let fail = self.fail;
        ctx.wrap(self);
        if fail { Err("it broke".into()) } else { Ok(()) }
    }
}

#[async_trait]
impl Wrap<Greet> for Says {
    async fn wrap(&self, greet: Greet, next: Next<'_, Greet>) -> String {
        format!("{}({})", self.word, next.run(greet).await)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Waits(Says);

#[async_trait]
impl Plugin for Waits {
    const NAME: &str = "Test::Waits";
    const NEEDS: &[Service] = &[Service::of::<Clock>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.get::<Clock>()?;
        self.0.mount(ctx).await
    }
}

macro_rules! provider {
    ($plugin:ident, $service:ident $(, $need:ident)?) => {
        #[derive(Deserialize, JsonSchema)]
        struct $plugin {}

        #[async_trait]
        impl Plugin for $plugin {
            const NAME: &str = concat!("Test::", stringify!($service));
            const PROVIDES: &[Service] = &[Service::of::<$service>()];
            const NEEDS: &[Service] = &[$(Service::of::<$need>())?];

            async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
                Ok(ctx.provide(Arc::new($service)).map(drop)?)
            }
        }
    };
}

provider!(ClockRow, Clock);
provider!(HenRow, Hen, Egg);
provider!(EggRow, Egg, Hen);
terret_core::register!(Says, Waits, ClockRow, HenRow, EggRow);

fn host() -> Arc<Host> {
    Arc::new(Host::new("/work".into(), [("HOME", "/home/user")]))
}

fn row(id: &str, plugin: &str) -> Row {
    Row::new(
        id,
        format!("Test::{plugin}"),
        if matches!(plugin, "Says" | "Waits") { json!({"word": id}) } else { Value::Null },
    )
}

fn words(ctx: &Ctx) -> Vec<String> {
    ctx.all::<Word>().iter().map(|word| word.0.clone()).collect()
}

#[tokio::test]
async fn needs_decide_mounting_and_row_order_decides_the_rest() {
    let rows = [row("a", "Waits"), row("b", "Says"), row("clock", "Clock"), Row { disabled: true, ..row("c", "Says") }];
    let runtime = Runtime::boot(host(), &rows).await.unwrap();
    assert_eq!(*runtime.ctx().local::<Diary>().0.lock(), ["b", "a"]);
    assert_eq!(words(runtime.ctx()), ["a", "b"]);
    assert_eq!(runtime.ctx().dispatch(Greet("hi".into()), |greet| async { greet.0 }).await, "a(b(hi))");
}

#[tokio::test]
async fn shutdown_undoes_everything_in_reverse_and_joins_tasks() {
    let runtime = Runtime::boot(host(), &[row("a", "Says"), row("b", "Says")]).await.unwrap();
    let (held, dropped) = tokio::sync::oneshot::channel::<()>();
    runtime.ctx().spawn(async move {
        let _held = held;
        std::future::pending().await
    });
    runtime.shutdown().await;
    assert_eq!(*runtime.ctx().host().secrets(), ["b has ended", "a has ended"]);
    assert!(words(runtime.ctx()).is_empty() && futures::FutureExt::now_or_never(dropped).is_some());
}

#[tokio::test]
async fn a_failed_boot_rolls_back() {
    let (host, broken) = (host(), Row::new("b", "Test::Says", json!({"word": "b", "fail": true})));
    let error = Runtime::boot(host.clone(), &[row("a", "Says"), broken, row("c", "Says")]).await.err().unwrap();
    assert_eq!(error.to_string(), "row `b`: it broke");
    assert_eq!(*host.secrets(), ["b has ended", "a has ended"]);
}

#[tokio::test]
async fn a_child_scope_adds_and_shadows_for_itself_alone() {
    let runtime = Runtime::boot(host(), &[row("a", "Says"), row("clock", "Clock")]).await.unwrap();
    let (root, child) = (runtime.ctx(), runtime.ctx().child());
    assert!(root.provide(Arc::new(Clock)).is_err());
    let own = Arc::new(Clock);
    child.ctx().provide(own.clone()).unwrap();
    let extra = child.ctx().add(Arc::new(Word("extra".into())));
    assert!(Arc::ptr_eq(&child.ctx().get().unwrap(), &own) && !Arc::ptr_eq(&root.get().unwrap(), &own));
    assert_eq!((words(root).len(), words(child.ctx()).len()), (1, 2));
    extra.remove();
    assert_eq!(words(child.ctx()), ["a"]);
    child.end().await;
    assert_eq!(Arc::strong_count(&own), 1);
}

#[test]
fn mistakes_are_found_without_mounting() {
    let mistakes = [
        vec![row("a", "Says"), row("a", "Says")],
        vec![row("a", "Sais")],
        vec![Row::new("a", "Test::Says", json!({"wrod": "a"}))],
        vec![Row::new("a", "Test::Says", json!({"word": ["a"]}))],
        vec![row("a", "Waits")],
        vec![row("one", "Clock"), row("two", "Clock")],
        vec![row("hen", "Hen"), row("egg", "Egg")],
    ];
    insta::assert_snapshot!(mistakes.map(|rows| check(&rows).unwrap_err().to_string()).join("\n"), @r#"
    row `a`: another row has this id; rename one
    row `a`: no linked crate registers the plugin `Test::Sais`; did you mean `Test::Says`?
    If it is from another crate, depend on that crate and add `use test as _;` to your main.rs
    row `a`: config: unknown key `wrod`; did you mean `word`?
    row `a`: config: word: invalid type: sequence, expected a string
    row `a`: it needs Clock, which no enabled row provides; enable or add a row with one of: Test::Clock
    row `two`: it provides Clock, and so does row `one`; disable one of them
    row `hen`: these rows wait for each other's services: hen, egg; disable or replace one
    "#);
}

#[test]
fn a_childs_environment_has_no_credential() {
    let vars = [
        ("PATH", "/bin"),
        ("KEYBOARD", "dvorak"),
        ("GITHUB_TOKEN", "t"),
        ("TERRET_MODEL", "m"),
        ("ODD_NAME", "Bearer resolved-value"),
    ];
    let host = Host::new("/work".into(), vars);
    host.keep_secret("resolved-value");
    assert_eq!(host.child_env().into_iter().map(|(name, _)| name).collect::<Vec<_>>(), ["KEYBOARD", "PATH"]);
}
