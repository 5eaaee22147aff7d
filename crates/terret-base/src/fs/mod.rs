//! What an agent can reach on disk: the workspace, and the file service that is held to it.

mod disk;
mod git;
mod local;
mod workspace;
