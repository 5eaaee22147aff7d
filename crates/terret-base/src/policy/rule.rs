//! Rules such as `Read`, `mcp__*` and `Bash(git status*)`.

use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobMatcher};
use terret_core::prelude::*;

use super::subject::LazySubject;

/// A glob of tool names, and in brackets perhaps a glob of the command, host or path: `Bash(git status*)`.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(super) struct Rule {
    text: String,
    tool: Pattern,
    argument: Option<Pattern>,
}

/// A rule that cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("`{rule}` is not a rule: {cause}. Write `Tool` or `Tool(pattern)`, such as `Bash(git status*)`")]
pub(super) struct RuleError {
    rule: String,
    cause: String,
}

impl TryFrom<String> for Rule {
    type Error = RuleError;

    fn try_from(text: String) -> Result<Self, RuleError> {
        let error = |cause: &dyn ToString| RuleError { rule: text.clone(), cause: cause.to_string() };
        let (tool, argument) = match text.trim().split_once('(') {
            Some((tool, rest)) => (tool, Some(rest.strip_suffix(')').ok_or_else(|| error(&"it lacks its `)`"))?)),
            None => (text.trim(), None),
        };
        if tool.is_empty() || tool.contains(char::is_whitespace) {
            return Err(error(&"it does not begin with a tool's name"));
        }
        let pattern = |glob| Pattern::new(glob).map_err(|cause| error(cause.kind()));
        Ok(Self { tool: pattern(tool)?, argument: argument.map(pattern).transpose()?, text })
    }
}

impl Rule {
    /// The text of the rule that allows exactly this.
    pub(super) fn exactly(tool: &str, argument: &str) -> String {
        let escape = |c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c]);
        format!("{tool}({})", argument.chars().flat_map(escape).collect::<String>())
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Whether it is about this tool, with some arguments or all.
    pub(super) fn names(&self, tool: &str) -> bool {
        self.tool.matches(tool)
    }

    /// Whether it is about every call of this tool.
    pub(super) fn covers(&self, tool: &str) -> bool {
        self.argument.is_none() && self.names(tool)
    }

    /// Whether it could be about a tool whose name begins so.
    pub(super) fn might_name(&self, prefix: &str) -> bool {
        might_begin(&self.tool.text, prefix)
    }

    /// Whether it is about every call of every tool whose name begins so.
    pub(super) fn covers_all(&self, prefix: &str) -> bool {
        self.argument.is_none() && self.tool.text.strip_suffix('*').is_some_and(|fixed| prefix.starts_with(fixed))
    }

    /// Whether, as a deny or an ask, it catches any part of the call.
    pub(super) fn catches(&self, call: &Call, subject: &LazySubject<'_>) -> bool {
        let Some(argument) = &self.argument else { return self.names(call.name()) };
        // Otherwise the same command or file would be one tool away.
        let intent = call.intent();
        let kin = match self.tool.text.as_str() {
            "Bash" => intent.command.is_some(),
            "Edit" | "Write" => intent.mutating && !intent.paths.is_empty(),
            "Read" => !intent.paths.is_empty(),
            _ => false,
        };
        (kin || self.names(call.name())) && (subject.unreadable || subject.suspects.iter().any(|s| argument.matches(s)))
    }
}

/// Whether these rules, between them, allow every part of the call.
pub(super) fn allow<'a>(rules: impl IntoIterator<Item = &'a Rule>, call: &Call, subject: &LazySubject<'_>) -> bool {
    let named = rules.into_iter().filter(|rule| rule.names(call.name()));
    let Some(arguments) = named.map(|rule| rule.argument.as_ref()).collect::<Option<Vec<_>>>() else { return true };
    let allowed = |spelling: &String| {
        arguments.iter().any(|argument| (argument.glob.is_none() || !subject.opaque) && argument.matches(spelling))
    };
    !arguments.is_empty() && !subject.parts.is_empty() && subject.parts.iter().all(|part| part.iter().any(allowed))
}

fn might_begin(glob: &str, prefix: &str) -> bool {
    let (fixed, rest) = glob.split_at(glob.find(SPECIAL).unwrap_or(glob.len()));
    match rest.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
        Some((choices, rest)) => choices.split(',').any(|choice| might_begin(&[fixed, choice, rest].concat(), prefix)),
        None => fixed.starts_with(prefix) || !rest.is_empty() && prefix.starts_with(fixed),
    }
}

const SPECIAL: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

/// Most patterns are plain names, and a glob is compiled only when first matched: this is on the start-up path.
struct Pattern {
    /// Unescaped, if there is no glob.
    text: String,
    glob: Option<(Glob, OnceLock<GlobMatcher>)>,
}

impl Pattern {
    fn new(text: &str) -> Result<Self, globset::Error> {
        if let Some(plain) = unescape(text) {
            return Ok(Self { text: plain, glob: None });
        }
        let glob = GlobBuilder::new(text).backslash_escape(true).build()?;
        Ok(Self { text: text.into(), glob: Some((glob, OnceLock::new())) })
    }

    fn matches(&self, text: &str) -> bool {
        match &self.glob {
            None => self.text == text,
            Some(_) if !text.starts_with(self.text.split(SPECIAL).next().unwrap_or_default()) => false,
            Some((glob, matcher)) => matcher.get_or_init(|| glob.compile_matcher()).is_match(text),
        }
    }
}

/// The text that a pattern stands for, if it has no wildcard.
fn unescape(pattern: &str) -> Option<String> {
    let (mut plain, mut chars) = (String::new(), pattern.chars());
    while let Some(c) = chars.next() {
        plain.push(if c == '\\' { chars.next()? } else { Some(c).filter(|c| !SPECIAL.contains(c))? });
    }
    Some(plain)
}
