//! Turning signals into a clean stop.

use std::io;
use std::sync::{Arc, OnceLock};

use terret_core::CancellationToken;
use tokio::signal::unix::{SignalKind, signal};

/// Watches for SIGINT, SIGTERM and SIGHUP. A second SIGINT exits at once.
#[derive(Clone, Default)]
pub(super) struct Signals {
    /// Fires at the first signal.
    pub(super) stop: CancellationToken,
    first: Arc<OnceLock<u8>>,
}

impl Signals {
    pub(super) fn watch() -> io::Result<Self> {
        let signals = Self::default();
        let hangup = (!under_nohup()).then_some(libc::SIGHUP);
        for number in [libc::SIGINT, libc::SIGTERM].into_iter().chain(hangup) {
            let (mut deliveries, signals) = (signal(SignalKind::from_raw(number))?, signals.clone());
            tokio::spawn(async move {
                while deliveries.recv().await.is_some() {
                    if signals.first.set(number as u8).is_err() && number == libc::SIGINT {
                        std::process::exit(128 + number);
                    }
                    signals.stop.cancel();
                }
            });
        }
        Ok(signals)
    }

    /// The number of the first signal, if one has come.
    pub(super) fn caught(&self) -> Option<u8> {
        self.first.get().copied()
    }
}

fn under_nohup() -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only writes the present one to it.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut present) == 0 && present.sa_sigaction == libc::SIG_IGN
    }
}
