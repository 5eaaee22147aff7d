//! What the argument of a rule is matched against.

use std::cell::LazyCell;
use std::path::Path;

use terret_core::seam::{Access, Fs};
use terret_core::tool::Call;

use super::shell::Script;

/// One thing that a call touches, in each of the ways that a rule could spell it.
type Spellings = Vec<String>;

/// What a call touches: the parts of its command, or else its host, or else its paths.
pub(super) struct Subject {
    /// An allow must cover every one of these.
    pub(super) parts: Vec<Spellings>,
    /// The parts are the whole command, which only a rule with no wildcard may allow.
    pub(super) opaque: bool,
    /// A deny need match only one of these.
    pub(super) suspects: Spellings,
    /// Nothing can be ruled out, so every deny matches.
    pub(super) unreadable: bool,
}

/// A subject that is worked out only if a rule has an argument.
pub(super) type LazySubject<'a> = LazyCell<Subject, Box<dyn FnOnce() -> Subject + 'a>>;

impl Subject {
    pub(super) fn lazy(call: &Call) -> LazySubject<'_> {
        LazyCell::new(Box::new(|| Self::of(call)))
    }

    fn of(call: &Call) -> Self {
        let intent = call.intent();
        if let Some(command) = &intent.command {
            let Script { parts, bare, opaque, unreadable } = Script::parse(command);
            let suspects = parts.iter().cloned().chain(bare).collect();
            let parts = if opaque { vec![command.trim().to_owned()] } else { parts };
            return Self { parts: parts.into_iter().map(|part| vec![part]).collect(), opaque, suspects, unreadable };
        }
        let (parts, given): (Vec<Spellings>, Vec<Spellings>) = match &intent.host {
            Some(host) => (vec![vec![host.trim_end_matches('.').to_ascii_lowercase()]], Vec::new()),
            None => intent
                .paths
                .iter()
                .map(|path| (real_spellings(call, path), spellings(call.session().cwd(), path)))
                .unzip(),
        };
        Self { suspects: [parts.concat(), given.concat()].concat(), parts, opaque: false, unreadable: false }
    }
}

/// With links and `..` followed, so that no rule is met by a detour. A path that does not resolve has no spelling.
fn real_spellings(call: &Call, path: &Path) -> Spellings {
    let real = |path| call.ctx().find::<dyn Fs>()?.resolve(path, Access::Read).ok();
    let cwd = call.session().cwd();
    real(path).map_or_else(Vec::new, |path| spellings(real(cwd).as_deref().unwrap_or(cwd), &path))
}

fn spellings(cwd: &Path, path: &Path) -> Spellings {
    let relative = path.strip_prefix(cwd).ok();
    let dotted = relative.map(|relative| Path::new(".").join(relative));
    [Some(path), relative, dotted.as_deref()].into_iter().flatten().map(|path| path.display().to_string()).collect()
}
