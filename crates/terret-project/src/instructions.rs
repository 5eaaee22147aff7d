//! AGENTS.md files: in the system prompt at first, and as messages when they are met or changed later.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use terret_core::log::{Event, Stop};
use terret_core::prelude::*;
use terret_core::seam::Section;
use terret_core::session::{Turn, TurnError};
use terret_core::tool::Execute;

use crate::documents::{Owner, folders_down_to, warn, working_folders};

const PREFACE: &str = "Follow these instructions from the user and the project. Each holds in its folder and below, \
    a deeper one wins over a higher one, and what the user says in the conversation wins over all.";
const WITHDRAWN: &str = "There are no longer any instructions here. Disregard the earlier ones.";

/// Gives the model the instructions in Terret's home, and from the workspace's root down to the session's folder.
/// Those of any other folder follow when a call first touches it.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Instructions {
    /// The names to look for. In each folder, the first file that is not empty is used.
    files: Vec<String>,
    /// The most of one file that is read, in bytes.
    max_bytes: usize,
}

impl Default for Instructions {
    fn default() -> Self {
        Self { files: vec!["AGENTS.md".into(), "CLAUDE.md".into()], max_bytes: 64 << 10 }
    }
}

#[async_trait]
impl Plugin for Instructions {
    const NAME: &str = "Terret::Project::Instructions";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let row = Arc::new(self);
        ctx.add::<dyn Section>(row.clone());
        ctx.add::<dyn Wrap<Turn>>(row.clone());
        ctx.add::<dyn Wrap<Execute>>(row);
        Ok(())
    }
}

terret_core::register!(Instructions);

/// The folders that have been looked in since the turn began, or since a compaction dropped what was found there.
#[derive(Default)]
struct Visited(Mutex<HashSet<PathBuf>>);

#[async_trait]
impl Section for Instructions {
    async fn render(&self, session: &Session) -> Option<String> {
        let mut warnings = Vec::new();
        let found = standing(session).into_iter().filter_map(|(owner, folder)| {
            self.read(session, owner, &folder, &mut warnings).map(|text| block(&label(owner, &folder), &text))
        });
        let blocks: Vec<_> = found.collect();
        warn(session, warnings).await;
        (!blocks.is_empty()).then(|| format!("{PREFACE}\n\n{}", blocks.join("\n\n")))
    }
}

#[async_trait]
impl Wrap<Turn> for Instructions {
    async fn wrap(&self, turn: Turn, next: Next<'_, Turn>) -> Result<Stop, TurnError> {
        // With no preamble, one is about to be rendered.
        if turn.session.state(|state| state.conversation.preamble.is_some()) {
            for (owner, folder) in standing(&turn.session) {
                self.bring_up_to_date(&turn.session, owner, &folder).await;
            }
        }
        next.run(turn).await
    }
}

#[async_trait]
impl Wrap<Execute> for Instructions {
    async fn wrap(&self, execute: Execute, next: Next<'_, Execute>) -> Output {
        let call = execute.call().clone();
        let output = next.run(execute).await;
        for path in &call.intent().paths {
            let visited = call.ctx().local::<Visited>();
            let folder = path.parent().filter(|_| !path.is_dir()).unwrap_or(path);
            if visited.0.lock().contains(folder) {
                continue;
            }
            for folder in folders_down_to(call.ctx(), folder) {
                if visited.0.lock().insert(folder.clone()) {
                    self.bring_up_to_date(call.session(), Owner::Project, &folder).await;
                }
            }
        }
        output
    }
}

impl Instructions {
    fn read(&self, session: &Session, owner: Owner, folder: &Path, warnings: &mut Vec<String>) -> Option<String> {
        self.files.iter().map(|name| folder.join(name)).find_map(|path| {
            let read = owner.read(session.ctx(), &path, self.max_bytes);
            let document =
                read.inspect_err(|error| warnings.push(format!("Instructions left out: {error}"))).ok()??;
            let mut text = document.text.trim().to_owned();
            if document.cut {
                let cut = format!("Only the first {} bytes of {} are included", self.max_bytes, path.display());
                warnings.push(format!("{cut}. Shorten it, or raise `max_bytes` in the `instructions` row."));
                text += &format!("\n[{cut}.]");
            }
            (!text.is_empty()).then_some(text)
        })
    }

    /// Tells the model of this folder's instructions, unless it has them as they now stand. What it has is read from
    /// the conversation, so this holds after a restart, a compaction or an undo.
    async fn bring_up_to_date(&self, session: &Session, owner: Owner, folder: &Path) {
        let mut warnings = Vec::new();
        let found = self.read(session, owner, folder, &mut warnings);
        let source = label(owner, folder);
        let text = session.ctx().redact(&block(&source, found.as_deref().unwrap_or(WITHDRAWN))).into_owned();
        let is_news = session.state(|state| {
            let told = state.conversation.last_word_of(&source).unwrap_or_default();
            !told.contains(&text) && (found.is_some() || told.contains(&format!("<{source}>")))
        });
        if is_news {
            let lead = "Follow these instructions, in place of any earlier ones for the same folder.";
            session.post(Event::context(source, format!("{lead}\n{text}")));
            warn(session, warnings).await;
        }
    }
}

/// The folders whose instructions always hold, most general first. Only these now count as visited.
fn standing(session: &Session) -> Vec<(Owner, PathBuf)> {
    let chains = working_folders(session).into_iter().flat_map(|folder| folders_down_to(session.ctx(), &folder));
    let mut visited = HashSet::new();
    let folders: Vec<_> = chains.filter(|folder| visited.insert(folder.clone())).collect();
    *session.ctx().local::<Visited>().0.lock() = visited;
    let home = (Owner::User, session.ctx().host().home().to_owned());
    [home].into_iter().chain(folders.into_iter().map(|folder| (Owner::Project, folder))).collect()
}

fn label(owner: Owner, folder: &Path) -> String {
    match owner {
        Owner::User => "instructions for=\"every folder\"".into(),
        Owner::Project => format!("instructions for={folder:?}"),
    }
}

fn block(label: &str, text: &str) -> String {
    format!("<{label}>\n{text}\n</instructions>")
}
