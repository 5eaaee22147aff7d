//! Skills: folders of instructions that the model knows only by name and description until it reads one.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use terret_core::prelude::*;
use terret_core::seam::{Readable, Section};
use terret_core::session::Opened;
use terret_core::text;

use crate::documents::{DocumentError, LONGEST_FRONT_MATTER, Owner, home_folder, project_folders, warn};

const FILE: &str = "SKILL.md";
const MOST_SKILLS: usize = 200;
const LONGEST_NAME: usize = 64;
const LONGEST_DESCRIPTION: usize = 1024;

const PREFACE: &str = "These skills hold instructions for particular tasks. When a task matches one, first Read its \
    file and follow it. Paths in a skill start at its folder.";

/// Lists each skill's name and description in the system prompt. The model reads the rest when it needs it.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Skills {
    /// Where skills are looked for, in each folder from the session's up to the workspace's root.
    project: Vec<PathBuf>,
    /// Where the user's own are looked for. A relative path starts at Terret's home. File tools may read, and never
    /// write, the folder of each skill found here.
    home: Vec<PathBuf>,
}

impl Default for Skills {
    fn default() -> Self {
        let home = ["skills", ".agents/skills", "~/.agents/skills"].map(PathBuf::from).into();
        Self { project: vec![".agents/skills".into()], home }
    }
}

#[async_trait]
impl Plugin for Skills {
    const NAME: &str = "Terret::Project::Skills";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let library = Arc::new(Library { config: self, ctx: ctx.clone(), readable: Mutex::default() });
        ctx.add::<dyn Section>(library.clone());
        // A resumed session has its list from the log, and must still be able to read what is on it.
        ctx.observe(move |_: &Opened| drop(library.home_skills()));
        Ok(())
    }
}

terret_core::register!(Skills);

struct Library {
    config: Skills,
    ctx: Ctx,
    readable: Mutex<HashSet<PathBuf>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
    disable_model_invocation: bool,
}

impl Library {
    /// The real folders of the user's skills, each made readable.
    fn home_skills(&self) -> Vec<PathBuf> {
        let places = self.config.home.iter().map(|name| home_folder(&self.ctx, name));
        let skills = places.flat_map(|(owner, place)| owner.list(&self.ctx, &place));
        let skills = skills.filter(|folder| folder.join(FILE).is_file());
        let skills: Vec<_> = skills.filter_map(|folder| folder.canonicalize().ok()).collect();
        for folder in &skills {
            if self.readable.lock().insert(folder.clone()) {
                self.ctx.add(Arc::new(Readable(folder.clone())));
            }
        }
        skills
    }
}

#[async_trait]
impl Section for Library {
    async fn render(&self, session: &Session) -> Option<String> {
        let ctx = session.ctx();
        let places = project_folders(session, &self.config.project);
        let in_project = places.iter().flat_map(|(owner, place)| owner.list(ctx, place));
        let in_home = self.home_skills().into_iter().map(|folder| (Owner::User, folder));

        let (mut listed, mut warnings) = (BTreeMap::new(), Vec::new());
        for (owner, folder) in in_project.map(|folder| (Owner::Project, folder)).chain(in_home) {
            if listed.len() + warnings.len() == MOST_SKILLS {
                warnings.push(format!("Only the first {MOST_SKILLS} skills are listed."));
                break;
            }
            match describe(ctx, owner, &folder) {
                Ok(Some((name, line))) => drop(listed.entry(name).or_insert(line)),
                Ok(None) => {}
                Err(error) => warnings.push(format!("A skill was left out: {error}")),
            }
        }
        warn(session, warnings).await;
        (!listed.is_empty()).then(|| listed.into_values().fold(PREFACE.to_owned(), |all, line| all + "\n" + &line))
    }
}

/// The skill's name and its line in the list, unless the folder holds no skill for the model.
fn describe(ctx: &Ctx, owner: Owner, folder: &Path) -> Result<Option<(String, String)>, DocumentError> {
    let path = folder.join(FILE);
    let Some(document) = owner.read(ctx, &path, LONGEST_FRONT_MATTER)? else { return Ok(None) };
    let (front, _) = document.parts::<FrontMatter>()?;
    let one_line = |text: &str, max| text::headline(&text.split_whitespace().collect::<Vec<_>>().join(" "), max);
    let description = one_line(&front.description.unwrap_or_default(), LONGEST_DESCRIPTION);
    if description.is_empty() {
        return Err(document.invalid("it needs front matter with a `description`"));
    }
    let name = front.name.unwrap_or_else(|| folder.file_name().unwrap_or_default().display().to_string());
    let name = one_line(&name, LONGEST_NAME);
    let line = format!("- {name}: {description} ({})", path.display());
    Ok((!front.disable_model_invocation).then_some((name, line)))
}
