//! The Model Context Protocol client: tools from stdio and streamable HTTP servers.
//!
//! A server belongs to one session, whether the profile or the editor named it. It connects in the background, its
//! tools join the session's scope as `mcp__<server>__<tool>` just before a step, and it ends with the session. From
//! there on they are tools like any other, under the same guards.

mod config;
mod connection;
mod link;
mod naming;
mod process;
mod roster;
mod tool;

use std::sync::Arc;

use terret_core::prelude::*;
use terret_core::seam::{Server, ToolServers};
use terret_core::session::{Flow, Opened, Step, TurnError};

use crate::config::Mcp;
use crate::roster::Roster;

#[async_trait]
impl Plugin for Mcp {
    const NAME: &str = "Terret::MCP";
    const PROVIDES: &[Service] = &[Service::of::<dyn ToolServers>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let servers: Vec<Server> = self.servers().collect();
        servers.iter().for_each(|server| config::keep_secrets(server, ctx.host()));
        let row = Arc::new(self);
        ctx.provide::<dyn ToolServers>(row.clone())?;
        ctx.add::<dyn Wrap<Step>>(row.clone());
        ctx.observe(move |Opened(session): &Opened| {
            for server in servers.iter().filter(|_| session.parent().is_none()) {
                Roster::of(session).add(session, server.clone(), row.timeouts());
            }
        });
        Ok(())
    }
}

terret_core::register!(Mcp);

#[async_trait]
impl ToolServers for Mcp {
    async fn attach(&self, session: &Session, server: Server) -> Result<(), BoxError> {
        config::keep_secrets(&server, session.ctx().host());
        let roster = Roster::of(session);
        if self.servers().any(|own| naming::prefix(&own.name) == naming::prefix(&server.name)) {
            roster.warn(format!(
                "The editor's MCP server `{}` was not started: the profile has one so named.",
                server.name
            ));
        } else {
            roster.add(session, server, self.timeouts());
        }
        Ok(())
    }
}

#[async_trait]
impl Wrap<Step> for Mcp {
    async fn wrap(&self, step: Step, next: Next<'_, Step>) -> Result<Flow, TurnError> {
        let root = step.session.root();
        if let Some(roster) = root.ctx().find::<Roster>() {
            if step.number == 1 && step.session.parent().is_none() {
                roster.retry(root);
            }
            step.cancel.run_until_cancelled(roster.settle(root, self.timeouts().wait)).await;
            root.append(roster.publish(root)).await?;
        }
        next.run(step).await
    }
}
