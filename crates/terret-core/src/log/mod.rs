//! The session log: an append-only sequence of typed events, and all that follows from it.
//!
//! The log is the truth. [`State`] is a fold over it, each model request is a function of that state, and whatever a
//! client is shown is a projection of the same [`Record`]s, live or replayed.

mod conversation;
mod event;
mod memory;
mod message;
pub mod rows;
mod state;
mod store;

pub use conversation::{Conversation, Entry, OpenCall, Progress};
pub use event::{Answer, Event, Level, Record, Seq, Stop, Todo, TodoStatus, now};
pub use memory::MemoryStore;
pub use message::{CallId, Content, Message, Part, Preamble, ToolCall, ToolResult, ToolSpec, Usage};
pub use state::State;
pub use store::{Fork, ListQuery, SessionId, SessionInfo, Store, StoreError, Writer};
