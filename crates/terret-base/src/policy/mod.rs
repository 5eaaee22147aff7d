//! The guards: what may be called at all, what the session's mode refuses, and what the user is asked about.

mod allow_list;
mod approvals;
mod modes;
mod plan;
mod rule;
mod shell;
mod subject;
