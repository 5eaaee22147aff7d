//! The sandbox on macOS: each process starts under a Seatbelt profile. This compiles everywhere.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use terret_core::kernel::Finding;
use terret_core::prelude::*;
use terret_core::seam::{Process, SandboxError, Spec};

use super::running::{InPlace, Running};
use crate::local::Launcher;
use crate::row::{Boot, Instance};
use crate::watch::{Covers, Shield};

const PROGRAM: &str = "/usr/bin/sandbox-exec";
const SYSTEM: [&str; 6] = ["/Applications", "/Library", "/System", "/dev", "/private/var/db", "/private/var/select"];

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata pseudo-tty ipc-posix-sem ipc-posix-shm)
(allow signal process-info*)
(allow file-read* (literal "/"))
(allow file-write* file-ioctl (regex #"^/dev/(null|zero|tty|ptmx|ttys[0-9]+|fd/[0-9]+|dtracehelper)$"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.trustd.agent"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

const ONLINE: &str = r#"(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd"))
"#;

struct Belted {
    running: Running,
    profile: String,
    _scratch: tempfile::TempDir,
}

pub(super) async fn boot(launcher: &Launcher, order: Boot<'_>) -> Result<(Arc<dyn Instance>, Covers), BoxError> {
    let InPlace { env, scratch, read, write } = InPlace::new(&order)?;
    let shields: Vec<_> = order.covers.iter().map(|cover| (&*cover.path, cover.shield)).collect();
    let profile = profile(&read, &write, &shields, order.grants.online);
    probe(&profile, &order.policy.state.stand_ins()).await?;
    let (running, _) = Running::start(&*launcher.running()?, &order, env, Some(scratch.path().into()), None).await?;
    Ok((Arc::new(Belted { running, profile, _scratch: scratch }), order.covers))
}

pub(super) async fn diagnose() -> Vec<Finding> {
    let profile = profile(&["/bin".into(), "/usr".into()], &[], &[], false);
    vec![match probe(&profile, &std::env::temp_dir()).await {
        Ok(()) => Finding::Ready("native sandbox: Seatbelt".into()),
        Err(error) => Finding::Unavailable(format!("native sandbox: {error}")),
    }]
}

/// Fails unless a shell runs under the profile, and cannot write in a folder that is `outside` it.
async fn probe(profile: &str, outside: &Path) -> Result<(), BoxError> {
    let file = tempfile::NamedTempFile::new_in(outside)?;
    let mut shell = tokio::process::Command::new(PROGRAM);
    shell.args(["-p", profile, "/bin/sh", "-c", r#"(echo x > "$0"); echo ran"#]).arg(file.path());
    let output = shell.env_clear().current_dir("/").stdin(Stdio::null()).kill_on_drop(true).output().await?;
    if output.stdout == b"ran\n" && file.as_file().metadata()?.len() == 0 {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(format!("Seatbelt did not hold a test command ({}); use Terret::Sandbox::Docker", said.trim()).into())
}

/// The last rule that matches decides.
fn profile(read: &[PathBuf], write: &[PathBuf], shields: &[(&Path, Shield)], online: bool) -> String {
    let mut profile = [BASE, if online { ONLINE } else { "" }].concat();
    let mut rule = |action: &str, reach: &str, path: &Path| {
        let quoted = path.to_string_lossy().replace('\\', r"\\").replace('"', r#"\""#);
        let _ = writeln!(profile, "({action} ({reach} \"{quoted}\"))");
    };
    SYSTEM
        .iter()
        .map(Path::new)
        .chain(read.iter().map(|path| &**path))
        .for_each(|it| rule("allow file-read*", "subpath", it));
    write.iter().for_each(|path| rule("allow file-read* file-write* network-bind network-outbound", "subpath", path));
    for (path, shield) in shields {
        match shield {
            Shield::Pin => rule("deny file-write-unlink", "literal", path),
            Shield::Close => rule("deny file-write*", "subpath", path),
            Shield::Hide => rule("deny file-read-data file-write*", "subpath", path),
        }
        // The private home lies inside Terret's own.
        for inner in write.iter().filter(|inner| *shield == Shield::Hide && inner.starts_with(path) && inner != path) {
            rule("allow file-read-data file-write*", "subpath", inner);
        }
    }
    profile
}

#[async_trait]
impl Instance for Belted {
    async fn spawn(&self, mut spec: Spec) -> Result<Process, SandboxError> {
        spec.argv.splice(..0, [PROGRAM, "-p", &self.profile, "--"].map(String::from));
        self.running.spawn(spec).await
    }

    async fn is_alive(&self) -> bool {
        self.running.init.is_alive()
    }

    async fn stop(&self) {
        self.running.init.stop().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shields_follow_grants_and_paths_stay_text() {
        let write = [r#"/p"(allow default)"#.into(), "/p/.terret/home".into()];
        let shields = [("/p/.git", Shield::Pin), ("/p/.git/hooks", Shield::Close), ("/p/.terret", Shield::Hide)];
        let profile =
            profile(&["/usr".into()], &write, &shields.map(|(path, shield)| (Path::new(path), shield)), false);
        let own: Vec<_> = profile.strip_prefix(BASE).unwrap().lines().skip(SYSTEM.len()).collect();
        insta::assert_snapshot!(own.join("\n"), @r#"
        (allow file-read* (subpath "/usr"))
        (allow file-read* file-write* network-bind network-outbound (subpath "/p\"(allow default)"))
        (allow file-read* file-write* network-bind network-outbound (subpath "/p/.terret/home"))
        (deny file-write-unlink (literal "/p/.git"))
        (deny file-write* (subpath "/p/.git/hooks"))
        (deny file-read-data file-write* (subpath "/p/.terret"))
        (allow file-read-data file-write* (subpath "/p/.terret/home"))
        "#);
    }
}
