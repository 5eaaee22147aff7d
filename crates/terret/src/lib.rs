//! A harness for AI coding agents in which everything is a plugin.
