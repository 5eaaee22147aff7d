//! JSON-RPC 2.0 over any stream of frames. This module knows no method of the protocol but `$/cancel_request`.

mod fault;
mod frame;
mod outbox;
mod peer;

pub(crate) use fault::Fault;
pub(crate) use frame::{Frame, LONGEST_FRAME, id_in_start, params};
pub(crate) use peer::{Peer, Unanswered};
