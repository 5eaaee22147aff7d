use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::log::Content;
use crate::seam::Exit;

/// A call's result. Plain text becomes one with `.into()`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Output {
    /// What the model is told.
    pub content: Vec<Content>,
    /// Whether the call failed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    /// What it changed, for the user.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diffs: Vec<Diff>,
    /// How its command ended, for the user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
}

impl Output {
    /// A failure, with this explanation.
    pub fn failure(text: impl Into<String>) -> Self {
        Self { failed: true, ..Self::from(text.into()) }
    }

    /// The content as text.
    pub fn text(&self) -> String {
        Content::join(&self.content)
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { content: vec![Content::Text { text }], ..Self::default() }
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// A change to one region of a file. It is logged, so it holds the changed lines and a little context, no more.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    /// The file.
    pub path: PathBuf,
    /// The region's first line, from 1.
    pub line: u32,
    /// The region before, or none for a new file.
    pub old: Option<String>,
    /// The region after.
    pub new: String,
}

/// A tool's failure, in words for the model. Any error becomes one with `?`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolError(String);

impl ToolError {
    /// A failure with this explanation.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<ToolError> for Output {
    fn from(error: ToolError) -> Self {
        Self::failure(error.0)
    }
}
