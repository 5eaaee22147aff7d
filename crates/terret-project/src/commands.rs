//! Slash commands that are prompts: `/init`, `/review`, and one for each Markdown file.

use std::path::PathBuf;
use std::sync::Arc;

use terret_core::prelude::*;
use terret_core::seam::{Command, CommandInfo, CommandResult};
use terret_core::session::{Opened, Turn};
use terret_core::text;

use crate::documents::{DocumentError, Owner, home_folder, project_folders};

const MOST_COMMANDS: usize = 200;
const LONGEST_FILE: usize = 256 << 10;
const LONGEST_DESCRIPTION: usize = 200;

const BUILT_IN: [BuiltIn; 2] = [
    BuiltIn {
        name: "init",
        description: "Write or improve this project's AGENTS.md",
        hint: "what it should cover",
        prompt: "Write an AGENTS.md at the root of this project, for a coding agent that has never seen it. First \
            read the README, the build and CI files, and enough code to be sure. Give the commands that build, lint \
            and test it (and run one test), how the code is laid out, and conventions that the code does not make \
            obvious. Keep it under 60 lines, and state only what you have checked. If an AGENTS.md or CLAUDE.md \
            exists, improve that file and keep what is still true.",
    },
    BuiltIn {
        name: "review",
        description: "Review the uncommitted changes, or what you name",
        hint: "a branch, commit or path",
        prompt: "Review code, and change no file. Unless something else is named below, review the uncommitted \
            changes, untracked files included; if there are none, the latest commit. Read the surrounding code \
            before you judge. Look for bugs, security holes, lost data and missing tests, and not for matters of \
            taste. List the findings, most serious first, each with its file and line, what goes wrong and when, and \
            the fix. If there are none, say so.",
    },
];

/// Adds `/init`, `/review`, and a slash command for each Markdown file in the command folders.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Commands {
    /// Where the user's own commands are. A relative path starts at Terret's home. These win over the project's.
    home: Vec<PathBuf>,
    /// Where the project's are, in each folder from the session's up to the workspace's root.
    project: Vec<PathBuf>,
}

impl Default for Commands {
    fn default() -> Self {
        Self { home: vec!["commands".into()], project: vec![".agents/commands".into(), ".claude/commands".into()] }
    }
}

#[async_trait]
impl Plugin for Commands {
    const NAME: &str = "Terret::Project::Commands";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        for command in BUILT_IN {
            ctx.add::<dyn Command>(Arc::new(command));
        }
        ctx.observe(move |Opened(session): &Opened| {
            if session.parent().is_none() {
                self.add_files(session);
            }
        });
        Ok(())
    }
}

terret_core::register!(Commands);

impl Commands {
    /// A file never takes the name of a command that is already there.
    fn add_files(&self, session: &Session) {
        let ctx = session.ctx();
        let places = self.home.iter().map(|name| home_folder(ctx, name)).chain(project_folders(session, &self.project));
        let files =
            places.flat_map(|(owner, place)| owner.list(ctx, &place).into_iter().map(move |path| (owner, path)));
        let mut taken = None;
        for file in files.filter_map(|(owner, path)| Markdown::at(ctx, owner, path)).take(MOST_COMMANDS) {
            let taken: &mut Vec<_> =
                taken.get_or_insert_with(|| ctx.all::<dyn Command>().iter().map(|it| it.info().name).collect());
            if !taken.contains(&file.info.name) {
                taken.push(file.info.name.clone());
                ctx.add::<dyn Command>(Arc::new(file));
            }
        }
    }
}

struct BuiltIn {
    name: &'static str,
    description: &'static str,
    hint: &'static str,
    prompt: &'static str,
}

#[async_trait]
impl Command for BuiltIn {
    fn info(&self) -> CommandInfo {
        CommandInfo { hint: Some(self.hint.into()), ..CommandInfo::new(self.name, self.description) }
    }

    async fn run(&self, _: &Turn, input: &str) -> Result<CommandResult, BoxError> {
        Ok(CommandResult::Prompt(fill(self.prompt, input)))
    }
}

/// A file's command. It is read again each time that it runs.
struct Markdown {
    info: CommandInfo,
    owner: Owner,
    path: PathBuf,
}

/// Other keys, such as those by which other agents grant tools, mean nothing here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct FrontMatter {
    description: Option<String>,
    argument_hint: Option<String>,
}

impl Markdown {
    /// A file that cannot be used is listed all the same, so that the user learns why.
    fn at(ctx: &Ctx, owner: Owner, path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_suffix(".md")?;
        if !name.starts_with(char::is_alphanumeric) || !name.chars().all(|c| c.is_alphanumeric() || "-_.:".contains(c))
        {
            return None;
        }
        let mut command = Self { info: CommandInfo::new(name, ""), owner, path };
        match command.read(ctx) {
            Ok((front, body)) => {
                command.info.description = text::headline(&front.description.unwrap_or(body), LONGEST_DESCRIPTION);
                command.info.hint = front.argument_hint.map(|hint| text::headline(&hint, LONGEST_DESCRIPTION));
            }
            Err(error) => command.info.description = format!("Cannot be used: {error}"),
        }
        Some(command)
    }

    fn read(&self, ctx: &Ctx) -> Result<(FrontMatter, String), DocumentError> {
        let missing = || DocumentError::Invalid { path: self.path.clone(), problem: "there is no such file".into() };
        let document = self.owner.read(ctx, &self.path, LONGEST_FILE)?.ok_or_else(missing)?;
        match document.parts()? {
            _ if document.cut => Err(document.invalid("it is over 256 KiB")),
            (_, "") => Err(document.invalid("it holds no prompt")),
            (front, body) => Ok((front, body.into())),
        }
    }
}

#[async_trait]
impl Command for Markdown {
    fn info(&self) -> CommandInfo {
        self.info.clone()
    }

    async fn run(&self, turn: &Turn, input: &str) -> Result<CommandResult, BoxError> {
        Ok(CommandResult::Prompt(fill(&self.read(turn.session.ctx())?.1, input)))
    }
}

/// Puts the input in place of `$ARGUMENTS`, and its words in place of `$1` to `$9`, in one pass so that the input
/// stays text. A template with neither is followed by the input.
fn fill(template: &str, input: &str) -> String {
    let word_for = |piece| {
        let (digits, rest) = str::split_at(piece, piece.bytes().take_while(u8::is_ascii_digit).count());
        let index = digits.parse::<usize>().ok().filter(|index| (1..=9).contains(index))?;
        Some((input.split_whitespace().nth(index - 1)?, rest))
    };
    let mut pieces = template.split('$');
    let (mut prompt, mut placed) = (pieces.next().unwrap_or_default().to_owned(), false);
    for piece in pieces {
        let filled = piece.strip_prefix("ARGUMENTS").map(|rest| (input, rest)).or_else(|| word_for(piece));
        placed |= filled.is_some();
        let (value, rest) = filled.unwrap_or(("$", piece));
        prompt.extend([value, rest]);
    }
    if placed || input.is_empty() { prompt } else { format!("{prompt}\n\n{input}") }
}
