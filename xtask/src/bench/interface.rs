//! The four ways to run a turn.

use serde_json::json;
use terret::core::kernel::{Host, Runtime};
use terret::core::log::{Content, SessionInfo, Stop};
use terret::core::session::Sessions;
use terret_testkit::World;

use super::socket::{self, Server};

/// Runs one turn of one session to its end.
pub(super) type Driver<'a> = Box<dyn FnMut(&str) + 'a>;

pub(super) type Open = fn(&World) -> Driver<'_>;

pub(super) const INTERFACES: [(&str, Open); 4] =
    [("ACP", acp), ("`trt run`", run), ("`trt serve`", serve), ("Library", library)];

fn acp(world: &World) -> Driver<'_> {
    let editor = world.editor(&[], json!({}));
    let session = editor.new_session();
    Box::new(move |text| {
        assert_eq!(editor.prompt(&session, text).unwrap(), "end_turn");
        editor.take_frames();
    })
}

/// Each turn is a process, so its time includes starting, loading the session and starting a sandbox.
fn run(world: &World) -> Driver<'_> {
    let mut flags = &[][..];
    Box::new(move |text| {
        let output = world.run(&[&["run", text], flags].concat());
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        flags = &["--continue"];
    })
}

fn serve(world: &World) -> Driver<'_> {
    let server = Server::start(world);
    let mut client = server.connect(world);
    let session = client.new_session();
    Box::new(move |text| {
        let _running = &server;
        assert_eq!(client.call("session/prompt", socket::prompt(&session, text))["stopReason"], "end_turn");
    })
}

fn library(world: &World) -> Driver<'_> {
    let embedded = Embedded::boot(world);
    let session = embedded.block_on(embedded.sessions().create(SessionInfo::new(&world.project))).unwrap();
    Box::new(move |text| {
        let stop =
            embedded.block_on(async { session.start(vec![Content::text(text)], Default::default()).finish().await });
        assert_eq!(stop.unwrap(), Stop::EndTurn);
    })
}

/// The default profile, booted in this process.
pub(super) struct Embedded {
    pub(super) terret: Runtime,
    tokio: tokio::runtime::Runtime,
}

impl Embedded {
    pub(super) fn boot(world: &World) -> Self {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let options = terret::Options::profile("default").host(Host::new(world.project.clone(), &world.env));
        Self { terret: tokio.block_on(terret::boot(options)).unwrap(), tokio }
    }

    pub(super) fn sessions(&self) -> std::sync::Arc<Sessions> {
        self.terret.ctx().get().unwrap()
    }

    pub(super) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.tokio.block_on(work)
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.block_on(self.terret.shutdown());
    }
}
