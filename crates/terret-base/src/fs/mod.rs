//! The workspace, and files held to it.
