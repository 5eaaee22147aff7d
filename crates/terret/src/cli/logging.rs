//! Diagnostics on stderr, at the level that `TERRET_LOG` sets.

use std::io::{self, Write};
use std::sync::Arc;

use terret_core::kernel::Host;
use terret_core::seam::REDACTED;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::{Failure, terminal};

/// Installs the subscriber, unless the program has its own. Dropping the result sends the spans that are waiting.
pub(super) fn start(host: &Arc<Host>) -> Result<impl Sized + use<>, Failure> {
    let filter: Targets = host.var("TERRET_LOG").unwrap_or("error,terret=warn").parse().map_err(|error| {
        Failure::Usage(format!("TERRET_LOG: {error}; use a level such as `debug`, or `terret_acp=debug,warn`"))
    })?;
    let writer = Stderr(host.clone());
    let lines = tracing_subscriber::fmt::layer().with_writer(move || writer.clone()).with_filter(filter);
    let subscriber = tracing_subscriber::registry().with(lines);
    #[cfg(not(feature = "otlp"))]
    let export = ();
    #[cfg(feature = "otlp")]
    let export = super::otlp::Export::start(host)?;
    #[cfg(feature = "otlp")]
    let subscriber = subscriber.with(export.as_ref().map(super::otlp::Export::layer));
    let _ = tracing::subscriber::set_global_default(subscriber);
    Ok(export)
}

/// The text without any secret that the host knows of.
pub(super) fn redact(host: &Host, text: &str) -> String {
    host.secrets().iter().fold(text.into(), |text, secret| text.replace(secret, REDACTED))
}

/// It is given each event whole, in one write.
#[derive(Clone)]
struct Stderr(Arc<Host>);

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        terminal::tell(redact(&self.0, &String::from_utf8_lossy(line)).trim_end());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
