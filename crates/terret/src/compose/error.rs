use std::fmt::{self, Display};
use std::io;

use terret_core::kernel::{ConfigError, Hint};

/// A profile that cannot boot. The message names the file, the row and the remedy, and holds no secret.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    origin: String,
    row: Option<String>,
    fault: Box<Fault>,
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.row {
            Some(row) => write!(f, "{}: row `{row}`: {}", self.origin, self.fault),
            None => write!(f, "{}: {}", self.origin, self.fault),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("it cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("it is not UTF-8 text; save it as UTF-8")]
    Encoding,
    #[error("it is larger than {} KiB, which is the limit", super::files::LARGEST >> 10)]
    TooLarge,
    #[error("it has more than {} rows, which is the limit", super::format::MOST_ROWS)]
    TooManyRows,
    #[error("Terret reads only files that end in .yml; rename it")]
    Misnamed,
    #[error("there is no profile `{0}`{1}")]
    UnknownProfile(String, Hint),
    #[error("`{0}` is not a profile's name; give the name of a folder in here, or use --patch for a file")]
    ProfileName(String),
    #[error("it is not valid YAML: {0}")]
    Syntax(String),
    #[error("unknown tag `{0}`; use `!env NAME` or `!setting a.b`, or put text that begins with `!` in quotes")]
    UnknownTag(String),
    #[error("expected {0}")]
    Shape(&'static str),
    #[error(transparent)]
    Format(#[from] ConfigError),
    #[error("no linked crate ships the bundle `{name}`{hint}\n{}", how_to_link(name))]
    UnknownBundle { name: String, hint: Hint },
    #[error("the bundle `{0}` is shipped by both {1} and {2}; link only one, or rename one")]
    AmbiguousBundle(String, &'static str, &'static str),
    #[error("the bundle `{0}` is listed twice; remove one")]
    RepeatedBundle(String),
    #[error("the crate `{name}` is not linked{hint}\n{}", how_to_link(name))]
    Unlinked { name: String, hint: Hint },
    #[error("no earlier layer has a row with this id{0}\nA new row needs `plugin`, and `before` or `after`")]
    UnknownRow(Hint),
    #[error("there is no row `{0}` to put it next to{1}")]
    UnknownAnchor(String, Hint),
    #[error("it has both `before` and `after`; keep one")]
    TwoAnchors,
    #[error("it cannot be put next to itself; name another row")]
    OwnAnchor,
    #[error("there is no setting `{0}`{1}")]
    UnknownSetting(String, Hint),
    #[error("no row reads the setting `{0}`{1}")]
    UnreadSetting(String, Hint),
    #[error("it would have no effect, as no row of this profile reads `!setting {0}`; leave it out")]
    Ineffective(&'static str),
    #[error("the setting `{0}` refers to itself, or expands without end; give it a value")]
    EndlessSetting(String),
    #[error("`!env {0}` is unset or empty; set that variable, or write a value in its place")]
    UnsetVariable(String),
    /// What the kernel said, with secrets taken out.
    #[error("{0}")]
    Row(String),
}

impl Fault {
    pub(super) fn at(self, origin: impl Display) -> Error {
        Error { origin: origin.to_string(), row: None, fault: Box::new(self) }
    }

    pub(super) fn in_row(self, origin: impl Display, row: &str) -> Error {
        Error { row: Some(row.into()), ..self.at(origin) }
    }
}

fn how_to_link(name: &str) -> String {
    let library = name.replace(['-', '/'], "_");
    format!("If it is from another crate, depend on that crate and add `use {library} as _;` to your main.rs")
}
