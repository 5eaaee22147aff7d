//! `trt new`: a crate with one tool, to start from.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use terret_core::kernel::Host;

use super::{Failure, terminal};

const TEMPLATE: [(&str, &str); 8] = [
    (".gitignore", "/target\n"),
    ("Cargo.toml", include_str!("template/Cargo.toml.in")),
    ("README.md", include_str!("template/README.md.in")),
    ("config/bundle.yml", include_str!("template/bundle.yml.in")),
    ("config/try.yml", include_str!("template/try.yml.in")),
    ("src/lib.rs", include_str!("template/lib.rs.in")),
    ("src/main.rs", include_str!("template/main.rs.in")),
    ("tests/tool.rs", include_str!("template/tool.rs.in")),
];

/// Names that Rust, or a dependency of the new crate, already has a meaning for.
const TAKEN: &str = "abstract alloc as async await become box break const continue core crate do dyn else enum extern \
    false final fn for gen if impl in let loop macro match mod move mut override priv pub ref return schemars self \
    serde serde_json static std struct super terret terret_core test tokio trait true try type typeof unsafe unsized \
    use virtual where while yield";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder to make; its name is the crate's and the tool's, such as word-count
    name: PathBuf,
    /// Terret's source: a checkout or a git URL [default: the checkout that this binary was built from]
    #[arg(long, value_name = "PATH|URL")]
    from: Option<String>,
}

/// Where the new crate's Terret dependencies come from.
enum Source {
    Checkout(PathBuf),
    Git(String),
}

pub(super) fn run(args: &Args, host: &Host) -> Result<(), Failure> {
    let folder = host.expand(&args.name);
    let package = package_name(&folder)?;
    let source = Source::find(args.from.as_deref(), host)?;
    if folder.read_dir().map_or(folder.exists(), |mut entries| entries.next().is_some()) {
        return Err(Failure::Usage(format!("{} already exists; choose another name", folder.display())));
    }

    let library = package.replace('-', "_");
    let capitalise = |word: &str| word.split_at_checked(1).map(|(first, rest)| first.to_uppercase() + rest);
    let words = [
        ("{{package}}", package.into()),
        ("{{Name}}", library.split('_').filter_map(capitalise).collect()),
        ("{{library}}", library),
        ("{{terret}}", source.dependency("terret")),
        ("{{terret-core}}", source.dependency("terret-core")),
    ];
    for (file, template) in TEMPLATE {
        let path = folder.join(file);
        let text = words.iter().fold(template.to_owned(), |text, (word, value)| text.replace(word, value));
        let written = fs::create_dir_all(path.parent().unwrap_or(&folder)).and_then(|()| fs::write(&path, text));
        written.map_err(|error| format!("{} cannot be written: {error}", path.display()))?;
    }
    if let Source::Checkout(checkout) = source {
        // It starts from the versions that Terret is tested with. Without them, Cargo chooses its own.
        let _ = fs::read(checkout.join("Cargo.lock")).and_then(|lock| fs::write(folder.join("Cargo.lock"), lock));
    }
    terminal::tell(&format!("Wrote {}. Run `cargo test` there; README.md has the next steps.", folder.display()));
    Ok(())
}

fn package_name(folder: &Path) -> Result<&str, Failure> {
    let name = folder.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-_".contains(letter);
    if !name.starts_with(|first: char| first.is_ascii_lowercase()) || !name.chars().all(allowed) || name.len() > 64 {
        let rule = "use up to 64 lower-case letters, digits, `-` and `_`, and begin with a letter";
        return Err(Failure::Usage(format!("`{name}` cannot name a crate and a tool; {rule}")));
    }
    if TAKEN.split(' ').any(|taken| taken == name.replace('-', "_")) {
        return Err(Failure::Usage(format!("`{name}` is a Rust keyword or a dependency's name; choose another")));
    }
    Ok(name)
}

impl Source {
    fn find(from: Option<&str>, host: &Host) -> Result<Self, Failure> {
        match from {
            Some(url) if url.contains("://") => return Ok(Self::Git(url.into())),
            // Cargo does not take git's short form, `git@host:path`.
            Some(short) if short.starts_with("git@") => {
                return Ok(Self::Git(format!("ssh://{}", short.replacen(':', "/", 1))));
            }
            _ => {}
        }
        let start = host.expand(from.unwrap_or(env!("CARGO_MANIFEST_DIR"))).canonicalize().unwrap_or_default();
        let is_checkout = |folder: &&Path| folder.is_absolute() && folder.join("crates/terret-core").is_dir();
        start.ancestors().find(is_checkout).map(|checkout| Self::Checkout(checkout.into())).ok_or_else(|| {
            let cause = from.map_or("Terret's source was not found".into(), |from| format!("`{from}` is not it"));
            Failure::Usage(format!("--from needs the path of a Terret checkout, or its git URL: {cause}"))
        })
    }

    fn dependency(&self, package: &str) -> String {
        match self {
            Self::Checkout(root) => format!("path = {}", json!(root.join("crates").join(package).to_string_lossy())),
            Self::Git(url) => format!("git = {}", json!(url)),
        }
    }
}
