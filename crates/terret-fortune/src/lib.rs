//! A worked example of a third-party Terret tool.
