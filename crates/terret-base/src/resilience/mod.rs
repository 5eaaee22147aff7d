//! Rows that keep a turn going when a model falters, and stop one that should not go on.
