use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::{Candidate, Glob, GlobBuilder, GlobSet};

type Compile = Box<dyn FnOnce() -> GlobSet + Send>;

/// The folders that an agent may work in. The file tools and the sandbox are both held to it.
pub struct Workspace {
    roots: Vec<PathBuf>,
    /// For each glob, whether it hides (rather than excepts) what it matches.
    hides: Vec<bool>,
    globs: LazyLock<GlobSet, Compile>,
    /// Only those that hide. A walk asks about every file, and most match none.
    hiding: LazyLock<GlobSet, Compile>,
    /// Whether no glob looks above a path's last part.
    by_name: bool,
    remedy: String,
}

impl Workspace {
    /// `roots` must be real paths. `hidden` holds globs that match at any depth, where the last match wins and `!`
    /// makes an exception. `remedy` tells a user how to grant another folder.
    pub fn new(roots: Vec<PathBuf>, hidden: &[String], remedy: String) -> Result<Self, globset::Error> {
        let by_name = hidden.iter().all(|pattern| !pattern.trim_end_matches('/').contains('/'));
        let parse = |pattern: &String| {
            let pattern = pattern.strip_prefix('!').unwrap_or(pattern).trim_end_matches('/');
            let anchored = if by_name || pattern.starts_with('/') { pattern.into() } else { format!("**/{pattern}") };
            GlobBuilder::new(&anchored).literal_separator(!by_name).build()
        };
        let globs = hidden.iter().map(parse).collect::<Result<Vec<Glob>, _>>()?;
        let hides: Vec<_> = hidden.iter().map(|pattern| !pattern.starts_with('!')).collect();
        let hiding = globs.iter().zip(&hides).filter(|(_, hides)| **hides).map(|(glob, _)| glob.clone()).collect();
        let lazily = |globs: Vec<Glob>| {
            LazyLock::<_, Compile>::new(Box::new(|| GlobSet::new(globs).expect("each glob has been parsed")))
        };
        Ok(Self { roots, hides, globs: lazily(globs), hiding: lazily(hiding), by_name, remedy })
    }

    /// The granted folders, as real paths. With none, every file operation is denied.
    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    /// The root that holds this real path.
    pub fn root_of(&self, real: &Path) -> Option<&Path> {
        self.roots.iter().map(PathBuf::as_path).find(|root| real.starts_with(root))
    }

    /// Whether this real path, or a folder between it and its root, is hidden from tools and commands.
    pub fn is_hidden(&self, real: &Path) -> bool {
        let root = self.root_of(real);
        real.ancestors().take_while(|path| Some(*path) != root).any(|path| self.hides_entry(path))
    }

    /// Whether this path itself is hidden. A walk that skips hidden folders needs no more.
    pub fn hides_entry(&self, real: &Path) -> bool {
        // `.env` is also a common name for a Python virtualenv, which holds no secret and which commands need.
        let virtualenv = || real.ends_with(".env") && real.join("pyvenv.cfg").exists();
        let path = Candidate::new(real.file_name().filter(|_| self.by_name).unwrap_or(real.as_os_str()));
        let last_match = || self.globs.matches_candidate(&path).into_iter().max();
        self.hiding.is_match_candidate(&path) && last_match().is_some_and(|last| self.hides[last]) && !virtualenv()
    }

    /// A sentence that tells the user what is granted, and how to grant more.
    pub fn remedy(&self) -> &str {
        &self.remedy
    }
}
