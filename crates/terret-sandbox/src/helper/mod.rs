//! The code of the helper processes. They are this same executable, entered before `main`, with no async runtime.
//!
//! One launcher serves a sandbox row, and forks an init for each session. A fork shares the launcher's pages, so a
//! session costs far less than an exec would; and the launcher, unlike Terret, holds no secret and no thread.
//!
//! With namespaces, a *base* stands between the two: a launcher that lives in the sandbox's file system. Copying that
//! for an init costs a fraction of building it.

mod family;
mod init;
mod launcher;
#[cfg(target_os = "linux")]
mod linux;

use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::net::UnixStream;

/// The variable that turns a start of this executable into a helper.
pub(crate) const ROLE: &str = "TERRET_SANDBOX_HELPER";
pub(crate) const LAUNCHER: &str = "launcher";
/// The role that runs in a container: it listens on loopback there, and hands the listener to [`BRIDGE_SOCKET`].
pub(crate) const BRIDGE: &str = "bridge";
pub(crate) const BRIDGE_SOCKET: &str = "/.sandbox/bridge.sock";

/// A constructor, so that any program which links this crate can be a helper, whatever its `main` does.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static ENTER: extern "C" fn() = enter;

extern "C" fn enter() {
    let outcome = match std::env::var(ROLE).as_deref() {
        Ok(LAUNCHER) => detach().and_then(|control| launcher::run(control, None)),
        Ok(BRIDGE) => bridge(),
        _ => return,
    };
    // SAFETY: `_exit` has no precondition. It skips destructors, whose constructors may not have run.
    unsafe { libc::_exit(outcome.is_err().into()) }
}

fn bridge() -> std::io::Result<()> {
    crate::wire::send_fds(UnixStream::connect(BRIDGE_SOCKET)?, &[proxy_listener()?.as_fd()])
}

fn proxy_listener() -> std::io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
}

/// Sheds all that was inherited but the control socket, which came as stdin.
fn detach() -> std::io::Result<UnixStream> {
    let open = std::fs::read_dir("/dev/fd")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    for fd in open.filter(|fd| *fd > 2).collect::<Vec<RawFd>>() {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(fd) };
    }
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGPIPE] {
        // SAFETY: neither disposition is a handler.
        unsafe { libc::signal(signal, if signal == libc::SIGPIPE { libc::SIG_IGN } else { libc::SIG_DFL }) };
    }
    // A signal to Terret's process group must leave the helpers alive to clean up.
    rustix::process::setsid()?;
    let control = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    control.set_nonblocking(false)?;
    rustix::stdio::dup2_stdin(std::io::stdout())?;
    Ok(control)
}
