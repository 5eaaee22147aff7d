//! A session's servers, and the tools that they give it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use terret_core::Session;
use terret_core::kernel::Registration;
use terret_core::log::{Event, Level};
use terret_core::seam::Server;
use terret_core::tool::{DynTool, pipeline};
use tokio::sync::oneshot;

use crate::config::Timeouts;
use crate::link::Link;
use crate::naming;
use crate::tool::McpTool;

/// The most tools that are taken from one server.
const MOST_TOOLS: usize = 256;

#[derive(Default)]
pub(crate) struct Roster(Mutex<State>);

#[derive(Default)]
struct State {
    /// By prefix, so that the order of tools does not depend on which server was quickest.
    servers: BTreeMap<String, Member>,
    published: Vec<Registration>,
    unpublished: bool,
    warnings: Vec<String>,
    /// Listings that are under way, and that no step has waited for yet.
    listings: Vec<(String, oneshot::Receiver<()>)>,
}

struct Member {
    link: Arc<Link>,
    tools: Vec<Arc<McpTool>>,
    /// Its last listing failed, so the next prompt tries again.
    failed: bool,
}

impl State {
    fn member(&mut self, link: &Arc<Link>) -> Option<&mut Member> {
        self.servers.values_mut().find(|member| Arc::ptr_eq(&member.link, link))
    }
}

impl Roster {
    pub(crate) fn of(session: &Session) -> Arc<Self> {
        session.ctx().local()
    }

    pub(crate) fn warn(&self, warning: String) {
        self.0.lock().warnings.push(warning);
    }

    /// Starts connecting, if policy could admit the server's tools. It replaces an earlier server of its name.
    pub(crate) fn add(self: &Arc<Self>, session: &Session, server: Server, timeouts: Timeouts) {
        let (ctx, prefix) = (session.ctx(), naming::prefix(&server.name));
        if !pipeline::might_offer(ctx, &prefix) {
            return self.warn(format!(
                "The MCP server `{}` was not started, as the profile allows none of its tools. \
                 To use it, add `{prefix}*` to `patterns` in the `allow_list` row.",
                server.name
            ));
        }
        let link = Arc::new(Link::new(server, timeouts, ctx.host().clone(), session.cwd().into()));
        let replaced = {
            let mut state = self.0.lock();
            state.unpublished = true;
            state.servers.insert(prefix, Member { link: link.clone(), tools: Vec::new(), failed: false })
        };
        if let Some(Member { link, .. }) = replaced {
            ctx.spawn(async move { link.close().await });
        }
        let closing = link.clone();
        ctx.on_end(async move { closing.close().await });
        self.list_for_next_step(session, link);
    }

    /// Tries again, without waiting, each server whose failure the user has been told of.
    pub(crate) fn retry(self: &Arc<Self>, session: &Session) {
        let mut state = self.0.lock();
        if state.warnings.is_empty() {
            for member in state.servers.values_mut().filter(|member| member.failed) {
                member.failed = false;
                self.list(session, member.link.clone());
            }
        }
    }

    fn list_for_next_step(self: &Arc<Self>, session: &Session, link: Arc<Link>) {
        let listing = (link.server.name.clone(), self.list(session, link));
        self.0.lock().listings.push(listing);
    }

    /// Lists the server's tools in the background. The receiver fires when that is over.
    fn list(self: &Arc<Self>, session: &Session, link: Arc<Link>) -> oneshot::Receiver<()> {
        let (done, listing) = oneshot::channel();
        let roster = self.clone();
        session.ctx().spawn(async move {
            match link.list_tools().await {
                Ok(tools) => roster.take_in(&link, tools),
                Err(error) => {
                    roster.warn(error.to_string());
                    roster.0.lock().member(&link).into_iter().for_each(|member| member.failed = true);
                }
            }
            let _ = done.send(());
        });
        listing
    }

    fn take_in(&self, link: &Arc<Link>, mut tools: Vec<rmcp::model::Tool>) {
        if tools.len() > MOST_TOOLS {
            self.warn(format!("Only the first {MOST_TOOLS} tools of the MCP server `{}` are used.", link.server.name));
            tools.truncate(MOST_TOOLS);
        }
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        let mut state = self.0.lock();
        state.unpublished = true;
        if let Some(member) = state.member(link) {
            member.tools = tools.into_iter().map(|tool| Arc::new(McpTool::new(link.clone(), tool))).collect();
        }
    }

    /// Waits a bounded time for the servers that are starting, or whose tools have changed. None is waited for twice.
    pub(crate) async fn settle(self: &Arc<Self>, session: &Session, patience: Duration) {
        let links: Vec<_> = self.0.lock().servers.values().map(|member| member.link.clone()).collect();
        links.into_iter().filter(|link| link.take_change()).for_each(|link| self.list_for_next_step(session, link));
        let listings = std::mem::take(&mut self.0.lock().listings);
        let wait = |(name, listing)| async move {
            if tokio::time::timeout(patience, listing).await.is_err() {
                self.warn(format!("The MCP server `{name}` is slow to answer. Its tools will join when it does."));
            }
        };
        join_all(listings.into_iter().map(wait)).await;
    }

    /// Brings the session's tools up to date, and gives the notices that the user has not had yet.
    pub(crate) fn publish(&self, session: &Session) -> Vec<Event> {
        let mut state = self.0.lock();
        if std::mem::take(&mut state.unpublished) {
            state.published.drain(..).for_each(Registration::remove);
            let tools = state.servers.values().flat_map(|member| &member.tools);
            state.published = tools.map(|tool| session.ctx().add::<dyn DynTool>(tool.clone())).collect();
        }
        state.warnings.drain(..).map(|warning| Event::notice(Level::Warning, warning)).collect()
    }
}
