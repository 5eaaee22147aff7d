//! A hook's process outside the sandbox, in the shape of one inside it.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use async_trait::async_trait;
use rustix::process::{Pid, kill_process_group};
use terret_core::kernel::Host;
use terret_core::seam::{Control, Exit, Process, SandboxError, Signal, Spec};
use tokio::process::{Child, Command};
use tokio::sync::Mutex;

pub(super) fn spawn(host: &Host, spec: Spec) -> Result<Process, SandboxError> {
    let mut command = Command::new(&spec.argv[0]);
    command.args(&spec.argv[1..]).current_dir(spec.cwd).env_clear().envs(host.child_env()).envs(spec.env);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
    let mut child = command.spawn().map_err(|error| SandboxError::Spawn(error.to_string()))?;
    let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let leader = child.id().and_then(|id| Pid::from_raw(id as i32)).expect("it has not been waited for");
    let control = Box::new(Group { child: Mutex::new(child), leader });
    Ok(Process { stdin: Box::new(stdin), stdout: Box::new(stdout), stderr: Box::new(tokio::io::empty()), control })
}

struct Group {
    child: Mutex<Child>,
    leader: Pid,
}

#[async_trait]
impl Control for Group {
    async fn wait(&self) -> Result<Exit, SandboxError> {
        let status = self.child.lock().await.wait().await.map_err(|error| SandboxError::Spawn(error.to_string()))?;
        Ok(status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or_default()), Exit::Code))
    }

    fn signal(&self, signal: Signal) {
        let signal = match signal {
            Signal::Terminate => rustix::process::Signal::TERM,
            Signal::Kill => rustix::process::Signal::KILL,
        };
        // It fails only when the group is already gone.
        let _ = kill_process_group(self.leader, signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Once the leader has been waited for, its id may be someone else's.
        if self.child.get_mut().id().is_some() {
            self.signal(Signal::Kill);
        }
    }
}
