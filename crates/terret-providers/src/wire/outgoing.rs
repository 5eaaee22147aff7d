//! A request as one model may see it, whatever the protocol.
//!
//! How a message is written depends only on those before it, so each request extends the last.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Serialize, Serializer};
use serde_json::Value;
use terret_core::log::{CallId, Content, Message, Part, ToolCall};
use terret_core::model::Request;
use terret_core::text;

use super::tools::{self, Declaration};
use crate::config::{Effort, Protocol, Traits};

/// Messages needs a cap on every reply.
const USUAL_MAX_OUTPUT: u64 = 16_384;
/// Providers refuse a message with nothing in it.
const NOTHING: &str = "(empty)";
const NO_IMAGE: &str = "[An image was left out here: this model cannot take it.]";

pub(crate) struct Outgoing<'a> {
    pub request: &'a Request,
    /// The model's id, as the provider knows it.
    pub model: &'a str,
    /// `provider/model`, as the log knows it.
    pub author: &'a str,
    pub effort: Option<Effort>,
    /// Whether it is for a title or a summary, which is never reasoned over or sent again.
    pub aside: bool,
    pub protocol: Protocol,
    pub traits: Traits,
    /// A cap on the reply besides those of the request and the traits.
    pub ceiling: Option<u64>,
    /// The [`fingerprint`]s of what the model has refused.
    pub withheld: &'a HashSet<u64>,
}

/// A piece of a prompt or a result. Text is never blank.
pub(super) enum Piece<'a> {
    Text(Cow<'a, str>),
    Image(Image<'a>),
}

#[derive(Clone, Copy)]
pub(super) struct Image<'a> {
    pub mime: &'a str,
    pub base64: &'a str,
}

impl<'a> Outgoing<'a> {
    pub(crate) fn max_output(&self) -> Option<u64> {
        let usual = self.traits.max_output.or((self.protocol == Protocol::Messages).then_some(USUAL_MAX_OUTPUT));
        [self.request.max_output, usual, self.ceiling].into_iter().flatten().min()
    }

    pub(crate) fn effort(&self) -> Option<Effort> {
        self.effort.filter(|effort| self.allows(effort))
    }

    pub(super) fn caches(&self) -> bool {
        !self.aside && self.traits.cache_markers.unwrap_or(self.protocol == Protocol::Messages)
    }

    pub(super) fn system(&self) -> Option<&'a str> {
        Some(self.request.preamble.system.as_str()).filter(|system| !system.trim().is_empty())
    }

    pub(super) fn messages(&self) -> impl Iterator<Item = &'a Message> + use<'a> {
        self.request.messages.iter().map(|message| &**message)
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = Declaration<'a>> {
        self.request.preamble.tools.iter().map(|tool| tools::declare(tool, self.traits.plain_schemas == Some(true)))
    }

    /// At least one piece.
    pub(super) fn pieces(&self, content: &'a [Content]) -> Vec<Piece<'a>> {
        let pieces = content.iter().filter_map(|piece| match piece {
            Content::Text { text } => (!text.trim().is_empty()).then(|| Piece::Text(text.into())),
            Content::Image { mime, base64 } if self.shows(base64) => Some(Piece::Image(Image { mime, base64 })),
            Content::Image { .. } => Some(Piece::Text(NO_IMAGE.into())),
            Content::Resource { .. } => Some(Piece::Text(piece.to_string().into())),
        });
        let pieces: Vec<_> = pieces.collect();
        if pieces.is_empty() { vec![Piece::Text(NOTHING.into())] } else { pieces }
    }

    /// Whether a reasoning block by `author` goes back.
    pub(super) fn replays(&self, author: &str, block: &Value) -> bool {
        author == self.author && self.allows(block)
    }

    pub(crate) fn image_fingerprints(&self) -> Vec<u64> {
        let content = self.messages().flat_map(|message| match message {
            Message::User { content, .. } => content.as_slice(),
            Message::Tool(result) => &result.content,
            Message::Assistant { .. } => &[],
        });
        let shown = content.filter_map(|piece| match piece {
            Content::Image { base64, .. } if self.shows(base64) => Some(fingerprint(&sample(base64))),
            _ => None,
        });
        shown.collect()
    }

    pub(crate) fn reasoning_fingerprints(&self) -> Vec<u64> {
        let parts = self.messages().flat_map(|message| match message {
            Message::Assistant { model, parts } if model == self.author => parts.as_slice(),
            _ => &[],
        });
        let replayed = parts.filter_map(|part| match part {
            Part::Reasoning(block) if self.allows(block) => Some(fingerprint(block)),
            _ => None,
        });
        replayed.collect()
    }

    pub(super) fn call_ids(&self) -> CallIds<'a> {
        let style = match (self.traits.short_call_ids, self.protocol) {
            (Some(true), _) => IdStyle::Short,
            (_, Protocol::Messages) => IdStyle::Plain,
            _ => IdStyle::Any,
        };
        CallIds { author: self.author, style, used: HashSet::new(), open: Vec::new() }
    }

    fn shows(&self, base64: &str) -> bool {
        self.traits.vision != Some(false) && self.allows(&sample(base64))
    }

    fn allows(&self, thing: &impl Hash) -> bool {
        self.withheld.is_empty() || !self.withheld.contains(&fingerprint(thing))
    }
}

/// Tells things apart within one process.
pub(crate) fn fingerprint(thing: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    thing.hash(&mut hasher);
    hasher.finish()
}

/// Enough of an image to know it by.
fn sample(base64: &str) -> (usize, &str) {
    (base64.len(), text::tail(base64, 4096))
}

impl<'a> Piece<'a> {
    /// The pieces as one string, unless one is an image.
    pub(super) fn all_text(pieces: &[Self]) -> Option<Cow<'a, str>> {
        let texts = pieces.iter().map(|piece| if let Self::Text(text) = piece { Some(text.clone()) } else { None });
        Some(joined(texts.collect::<Option<Vec<_>>>()?, "\n"))
    }
}

/// One string, which is copied only if there are several.
pub(super) fn joined<'a>(texts: impl IntoIterator<Item = Cow<'a, str>>, between: &str) -> Cow<'a, str> {
    texts.into_iter().reduce(|all, next| (all.into_owned() + between + &next).into()).unwrap_or_default()
}

impl Display for Image<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "data:{};base64,{}", self.mime, self.base64)
    }
}

/// Serialises as a string, without building one.
pub(super) struct Quoted<T>(pub T);

impl<T: Display> Serialize for Quoted<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// Asks Anthropic to cache all that comes up to here.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum CacheMarker {
    Ephemeral,
}

/// Which of a request's messages end in a marker, given which are the assistant's: the last, and the one that was last
/// in the request before, since a wide fan-out of calls puts that beyond the cache's look-back.
pub(super) fn marked_messages<T>(messages: &[T], is_reply: impl Fn(&T) -> bool) -> [Option<usize>; 2] {
    [messages.iter().rposition(is_reply).and_then(|reply| reply.checked_sub(1)), messages.len().checked_sub(1)]
}

/// Names the calls of one request. A call keeps the id that its model gave it, unless that id is taken or unfit.
pub(super) struct CallIds<'a> {
    author: &'a str,
    style: IdStyle,
    used: HashSet<&'a str>,
    open: Vec<(&'a CallId, &'a str)>,
}

#[derive(Clone, Copy)]
enum IdStyle {
    Any,
    Plain,
    Short,
}

impl<'a> CallIds<'a> {
    const SHORT: usize = 9;

    pub(super) fn of_call(&mut self, author: &str, call: &'a ToolCall) -> &'a str {
        let own = call.provider_data["id"].as_str().filter(|id| author == self.author && self.fits(id));
        let id = own.filter(|id| self.used.insert(id)).unwrap_or_else(|| self.minted(&call.id));
        self.open.push((&call.id, id));
        id
    }

    pub(super) fn of_result(&mut self, call: &'a CallId) -> &'a str {
        match self.open.iter().position(|(open, _)| *open == call) {
            Some(at) => self.open.remove(at).1,
            None => self.minted(call),
        }
    }

    fn fits(&self, id: &str) -> bool {
        match self.style {
            IdStyle::Any => true,
            IdStyle::Plain => id.chars().all(tools::is_plain),
            IdStyle::Short => id.len() == Self::SHORT && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        }
    }

    fn minted(&self, call: &'a CallId) -> &'a str {
        if matches!(self.style, IdStyle::Short) { text::tail(&call.0, Self::SHORT) } else { &call.0 }
    }
}
