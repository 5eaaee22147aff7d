//! The traits at which rows meet. One row provides each service; any row may add to each list.
//!
//! | Services | Lists |
//! |---|---|
//! | [`Workspace`], [`Fs`], [`Sandbox`], [`Redactor`], [`ToolServers`], [`Interviewer`] | [`Section`], [`Command`], [`SessionOption`], [`Extension`], [`Readable`] |
//!
//! The store is in [`log`](crate::log), models in [`model`](crate::model), and guards in [`tool`](crate::tool).

mod fs;
mod interface;
mod redact;
mod sandbox;
mod servers;
mod workspace;

pub use fs::{Access, Folder, Fs, FsError, Readable};
pub use interface::{
    Choice, Command, CommandInfo, CommandResult, Extension, Interviewer, OptionView, Section, SessionOption,
};
pub use redact::{REDACTED, RedactStream, Redactor, Sighting};
pub use sandbox::{Control, Enclosure, Exit, Io, Process, Sandbox, SandboxError, Signal, Spec};
pub use servers::{Server, ToolServers, Transport};
pub use workspace::Workspace;
