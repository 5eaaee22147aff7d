//! The parent of all of one session's processes. It starts them, signals them, and ends them when its socket closes.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;

use rustix::fs::{Access, Mode, OFlags, access};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, getpid, kill_process_group};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use super::family::{self, Mark, Reaper};
use crate::wire::{self, Fault, Incoming, Order, Program, Setup};

const USUAL_PATH: &str = "/bin:/usr/bin";

/// A process that Terret holds a handle to.
struct Child {
    pid: Pid,
    mark: Mark,
    line: UnixStream,
    running: bool,
    signalled: bool,
}

/// What confines a session's processes, as far as the init has to know.
pub(super) trait Confinement {
    /// See [`Order::Hide`].
    fn hide(&self, _paths: Vec<PathBuf>) {}

    /// See [`Order::LastWrite`].
    fn last_write(&self) -> Option<SystemTime> {
        None
    }
}

impl Confinement for () {}

/// An init that is ready to serve.
pub(super) struct Ready {
    pub confinement: Arc<dyn Confinement>,
    pub landlock: bool,
    /// Whether it has a PID namespace.
    pub apart: bool,
    pub fds: Vec<OwnedFd>,
}

impl Ready {
    pub(super) fn unconfined(setup: &Setup) -> Result<Self, Fault> {
        let listener = setup.proxy.then(super::proxy_listener).transpose().map_err(Fault::of("the proxy's port"))?;
        let fds = listener.map(OwnedFd::from).into_iter().collect();
        Ok(Self { confinement: Arc::new(()), landlock: false, apart: false, fds })
    }
}

/// Answers the request that made this process, and serves until the end.
pub(super) fn run(control: UnixStream, setup: &Setup, ready: Result<Ready, Fault>) {
    match ready {
        Ok(Ready { confinement, landlock, apart, fds }) => {
            wire::reply(&control, Ok((landlock, fds)));
            let _closed = serve(&control, &setup.env, &*confinement, apart);
            family::end_all();
        }
        Err(fault) => wire::reply::<bool>(&control, Err(fault)),
    }
    if let Some(scratch) = &setup.scratch {
        let _ = std::fs::remove_dir_all(scratch);
    }
}

fn serve(
    control: &UnixStream,
    env: &[(OsString, OsString)],
    confinement: &dyn Confinement,
    apart: bool,
) -> io::Result<()> {
    let reaper = Reaper::new()?;
    let (mut children, mut mark) = (Vec::<Child>::new(), Mark(1 << 30));
    loop {
        let woken = reaper.wait(children.iter().map(|child| child.line.as_fd()).chain([control.as_fd()]))?;
        for (pid, status) in woken.ended {
            if let Some(child) = children.iter_mut().find(|child| child.running && child.pid == pid) {
                child.running = false;
                let _ = child.line.write_all(&status.to_be_bytes());
            }
        }
        let mut readable = woken.readable.into_iter();
        children.retain_mut(|child| readable.next() != Some(true) || child.obey());
        if readable.next() != Some(true) {
            continue;
        }
        let Some(Incoming { request, line, .. }) = wire::accept(control)? else { continue };
        match request {
            Order::Hide(paths) => wire::reply(&line, Ok((confinement.hide(paths), Vec::new()))),
            Order::LastWrite => wire::reply(&line, Ok((confinement.last_write(), Vec::new()))),
            Order::Spawn(program) => {
                mark.0 += 1;
                match spawn(&program, env, mark, apart) {
                    Ok((pid, fds)) => {
                        wire::reply(&line, Ok(((), fds)));
                        children.push(Child { pid, mark, line, running: true, signalled: false });
                    }
                    Err(error) => wire::reply::<()>(&line, Err(explain(&program, &error))),
                }
            }
        }
    }
}

impl Child {
    /// Acts on what its handle sent. Gives whether the handle is still held.
    fn obey(&mut self) -> bool {
        let mut number = [0];
        let held = self.line.read_exact(&mut number).is_ok();
        if held {
            self.signalled = true;
            self.signal(Signal::from_named_raw(number[0].into()).unwrap_or(Signal::KILL));
        }
        held
    }

    fn signal(&self, signal: Signal) {
        // Once the leader is reaped its number may be reused, so the mark is the better guide where there is one.
        let by_group = self.running || cfg!(not(target_os = "linux"));
        if by_group {
            let _ = kill_process_group(self.pid, signal);
        }
        let missed = |pid| signal == Signal::KILL || !by_group || rustix::process::getpgid(Some(pid)) != Ok(self.pid);
        family::signal_all(signal, &[], |pid| self.mark.is_on(pid) && missed(pid));
    }
}

/// What a process leaves running after its own exit lives on, unless it was being stopped.
impl Drop for Child {
    fn drop(&mut self) {
        if self.running || self.signalled {
            self.signal(Signal::KILL);
        }
    }
}

fn spawn(program: &Program, env: &[(OsString, OsString)], mark: Mark, apart: bool) -> io::Result<(Pid, Vec<OwnedFd>)> {
    let (name, arguments) = program.argv.split_first().ok_or_else(|| io::Error::other("no program was named"))?;
    let own = program.env.iter().map(|(name, value)| (name.as_ref(), value.as_ref()));
    let inherited = env.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()));
    let env: BTreeMap<_, _> = inherited.chain([("PWD".as_ref(), program.cwd.as_os_str())]).chain(own).collect();
    let search_path = env.get(OsStr::new("PATH")).copied().unwrap_or(USUAL_PATH.as_ref());
    let mut command = Command::new(locate(name, search_path, &program.cwd)?);
    command.arg0(name).args(arguments).current_dir(&program.cwd).env_clear().envs(env);
    let mut ours = match program.terminal {
        Some((rows, columns)) => {
            let (master, slave) = open_terminal(rows, columns)?;
            command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
            vec![master]
        }
        None => {
            let (input, output, errors) = (io::pipe()?, io::pipe()?, io::pipe()?);
            command.stdin(input.0).stdout(output.1).stderr(errors.1);
            vec![input.1.into(), output.0.into(), errors.0.into()]
        }
    };
    let on_terminal = program.terminal.is_some();
    let lead_session = move || {
        rustix::process::setsid()?;
        if on_terminal {
            rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
        }
        Ok(())
    };
    if apart && !on_terminal {
        // The helpers' session has no terminal, and its other members are out of sight. A new one would take a fork,
        // and be a scheduling group, of which Linux balances many badly.
        command.process_group(0);
    } else {
        // SAFETY: the closure makes system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(lead_session) };
    }
    // The child inherits it.
    mark.wear();
    let pid = Pid::from_child(&command.spawn()?);
    if program.terminal.is_none() {
        ours.extend([pid, getpid()].into_iter().flat_map(family::first_threads_children));
    }
    Ok((pid, ours))
}

fn locate(name: &str, search_path: &OsStr, cwd: &Path) -> io::Result<PathBuf> {
    if name.contains('/') {
        return Ok(name.into());
    }
    let mut places = std::env::split_paths(search_path).map(|folder| cwd.join(folder).join(name));
    places.find(|place| place.is_file() && access(place, Access::EXEC_OK).is_ok()).ok_or(Errno::NOENT.into())
}

fn open_terminal(rows: u16, columns: u16) -> io::Result<(OwnedFd, OwnedFd)> {
    let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC)?;
    pty::grantpt(&master)?;
    pty::unlockpt(&master)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = rustix::fs::open(pty::ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    tcsetwinsize(&slave, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?;
    Ok((master, slave))
}

fn explain(program: &Program, error: &io::Error) -> Fault {
    Fault::Failed(match program.argv.first() {
        _ if !program.cwd.is_dir() => format!("there is no folder {}", program.cwd.display()),
        Some(name) => format!("{name}: {error}"),
        None => error.to_string(),
    })
}
