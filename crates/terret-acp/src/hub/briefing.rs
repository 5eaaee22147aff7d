//! What an editor says about a session when it opens one.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use terret_core::log::{Event, StoreError};
use terret_core::seam::{Section, Server, Transport, Workspace};
use terret_core::session::Session;

use super::Live;
use crate::acp;
use crate::rpc::Fault;

/// The setting that holds the additional folders which the workspace grants, as a JSON array.
const FOLDERS: &str = "additionalDirectories";
/// The setting that holds the editor's addition to the system prompt.
const INSTRUCTIONS: &str = "systemPrompt";

/// The params that `session/new`, `load`, `resume` and `fork` share, checked.
pub(crate) struct Briefing {
    pub(crate) cwd: PathBuf,
    pub(crate) servers: Vec<Server>,
    folders: Vec<PathBuf>,
    instructions: Option<String>,
}

impl Briefing {
    pub(crate) fn new(
        cwd: &Path,
        folders: &[PathBuf],
        servers: Vec<acp::McpServer>,
        instructions: Option<acp::SystemPrompt>,
    ) -> Result<Self, Fault> {
        Ok(Self {
            cwd: folder("cwd", cwd)?,
            folders: folders.iter().map(|path| folder(FOLDERS, path)).collect::<Result<_, _>>()?,
            servers: servers.into_iter().map(server).collect::<Result<_, _>>()?,
            instructions: instructions.map(appended_text).transpose()?,
        })
    }

    /// Tells the model what is new, and the user what the profile does not grant.
    pub(crate) async fn deliver(&self, live: &Live) -> Result<(), Fault> {
        let session = &live.session;
        let workspace = session.ctx().find::<Workspace>();
        let mut granted = Vec::new();
        for folder in [session.cwd()].into_iter().chain(self.folders.iter().map(PathBuf::as_path)) {
            match workspace.as_deref().and_then(|workspace| objection(workspace, folder)) {
                Some(objection) => live.warn(objection).await,
                None if folder != session.cwd() => granted.push(folder),
                None => {}
            }
        }
        if self.cwd != session.cwd() {
            let cwd = session.cwd().display();
            live.warn(format!("This session keeps its own folder, {cwd}. Fork it to work in another.")).await;
        }

        let folders = serde_json::to_string(&granted).ok().filter(|_| !granted.is_empty());
        let instructions = self.instructions.clone().or_else(|| session.setting(INSTRUCTIONS));
        let told = guidance(folders.as_deref(), instructions.as_deref());
        let mut events: Vec<_> = [(FOLDERS, folders), (INSTRUCTIONS, instructions)]
            .into_iter()
            .filter(|(key, value)| session.setting(key) != *value)
            .map(|(key, value)| Event::Setting { key: key.into(), value })
            .collect();
        // Once the system prompt is logged, the model hears of a change as a message.
        if !events.is_empty() && session.state(|state| state.conversation.preamble.is_some()) {
            events.extend(told.map(|text| Event::context("editor", text)));
        }
        match session.append(events).await {
            // A session that another process drives can still be watched.
            Ok(_) | Err(StoreError::Busy) => {}
            Err(error) => return Err(error.into()),
        }
        live.connect(&self.servers).await;
        Ok(())
    }
}

/// A folder that a client named in `field`, in the form that the store keeps.
pub(crate) fn folder(field: &str, path: &Path) -> Result<PathBuf, Fault> {
    if !path.is_absolute() {
        return Err(Fault::params(format!("paths in `{field}` must be absolute")));
    }
    Ok(path.components().collect())
}

/// Why tools cannot work in this folder, if they cannot.
fn objection(workspace: &Workspace, folder: &Path) -> Option<String> {
    let real = folder.canonicalize().unwrap_or_else(|_| folder.into());
    let shown = folder.display();
    match workspace.root_of(&real) {
        None => Some(format!("{shown} is outside the workspace, so tools cannot use it. {}", workspace.remedy())),
        Some(_) => (!real.is_dir()).then(|| format!("{shown} is not a folder, so tools cannot use it.")),
    }
}

fn server(server: acp::McpServer) -> Result<Server, Fault> {
    match server {
        acp::McpServer::Stdio(acp::McpServerStdio { name, command, args, env, .. }) => {
            let env = env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            Ok(Server { name, transport: Transport::Stdio { command: command.display().to_string(), args, env } })
        }
        acp::McpServer::Http(acp::McpServerHttp { name, url, headers, .. }) => {
            let headers = headers.into_iter().map(|header| (header.name, header.value)).collect();
            Ok(Server { name, transport: Transport::Http { url, headers } })
        }
        _ => Err(Fault::params(
            "`mcpServers` has a server on the old SSE transport, which is not supported; \
             use its streamable HTTP endpoint (type `http`), or stdio",
        )),
    }
}

fn appended_text(prompt: acp::SystemPrompt) -> Result<String, Fault> {
    let text = |block| match block {
        acp::ContentBlock::Text(block) => Some(block.text),
        _ => None,
    };
    let texts: Option<Vec<_>> = prompt.content.into_iter().map(text).collect();
    match (prompt.mode, texts) {
        (acp::SystemPromptMode::Append, Some(texts)) if !texts.is_empty() => Ok(texts.join("\n\n")),
        _ => Err(Fault::params("`systemPrompt` takes the mode `append`, and one or more text blocks")),
    }
}

fn guidance(folders: Option<&str>, instructions: Option<&str>) -> Option<String> {
    let folders = folders.map(|folders| format!("The user's project also has these folders: {folders}"));
    folders.into_iter().chain(instructions.map(str::to_owned)).reduce(|first, second| format!("{first}\n\n{second}"))
}

/// The end of the system prompt.
pub(super) struct FromTheEditor;

#[async_trait]
impl Section for FromTheEditor {
    async fn render(&self, session: &Session) -> Option<String> {
        guidance(session.setting(FOLDERS).as_deref(), session.setting(INSTRUCTIONS).as_deref())
    }
}
