//! `tools list`, `tools call` and `mcp`. None needs a model.

use std::sync::Arc;

use anyhow::{Context, Result};
use rmcp::service::ServerInitializeError;
use serde_json::{Value, json};

use super::Exit;
use super::output::{Output, column};
use crate::agent::local;
use crate::agent::mcp::Servers;
use crate::agent::mcp::serve::Offer;
use crate::agent::tool::{Caller, ToolError, Wait, Who};
use crate::agent::toolbox::Toolbox;
use crate::config::{Config, ConfigError};
use crate::domain::text;
use crate::installation::{self, Postroom};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List every tool with its permission, those of the MCP servers too
    List,
    /// Call one tool, under the same approvals as the agent
    Call {
        name: String,
        /// The arguments, as a JSON object
        #[arg(value_name = "JSON", default_value = "{}")]
        arguments: String,
    },
}

#[derive(clap::Args)]
pub struct McpArgs {
    /// Let this client answer other callers' requests for approval
    #[arg(long)]
    approver: bool,
}

async fn open(config: Config, for_tool: Option<&str>) -> Result<Arc<Toolbox>> {
    let database = installation::database(&config).await?;
    let postroom = Arc::new(Postroom::open(config, database, None).await?);
    let config = &postroom.config;
    Ok(Arc::new(Toolbox::new(&postroom, local::tools(config), Servers::start(config, for_tool))))
}

pub async fn run(command: Command, config: Config, out: Output) -> Result<Exit> {
    let wanted = match command {
        Command::List => None,
        Command::Call { name, arguments } => {
            let advice = r#"give the arguments as a JSON object in quotes, such as '{"path": "notes.md"}'"#;
            let arguments = serde_json::from_str::<Value>(&arguments).ok().filter(Value::is_object);
            Some((name, arguments.ok_or_else(|| ConfigError(advice.into()))?))
        }
    };
    let stop = installation::stop_on_signal()?;
    let toolbox = open(config, wanted.as_ref().map(|(name, _)| name.as_str())).await?;
    let working = async {
        toolbox.servers.loaded().await;
        match wanted {
            Some((name, arguments)) => call(&toolbox, &name, arguments, out).await,
            None => list(&toolbox, out),
        }
    };
    let exit = stop.run_until_cancelled(working).await;
    toolbox.servers.close().await;
    exit.context("interrupted")?
}

fn list(toolbox: &Toolbox, out: Output) -> Result<Exit> {
    let specs = toolbox.list();
    let width = specs.iter().map(|spec| spec.name.len()).max().unwrap_or(0);
    for spec in specs {
        let json = json!({
            "name": spec.name, "description": spec.description, "parameters": spec.parameters,
            "permission": spec.permission, "effect": spec.effect, "marks": spec.outside,
        });
        let (permission, effect) = (column(&spec.permission.to_string(), 7), if spec.effect { "effect" } else { "" });
        let about = text::one_line(&spec.description, 70);
        out.print(&json, |_| format!("{}  {permission}  {effect:6}  {about}", column(&spec.name, width)))?;
    }
    Ok(Exit::Done)
}

async fn call(toolbox: &Toolbox, name: &str, arguments: Value, out: Output) -> Result<Exit> {
    let error = match toolbox.call(&Caller::new(Who::Operator, false), name, arguments).await {
        Ok(result) => {
            out.print(&json!({ "success": true, "result": result }), |_| text::lines(result.trim_end()))?;
            return Ok(Exit::Done);
        }
        Err(error) => error,
    };
    let approval = if let ToolError::Waiting(Wait::Approval(id)) = &error { Some(id) } else { None };
    if out.json {
        let unknown = matches!(error, ToolError::Unknown(_));
        let json = json!({ "success": false, "error": error.to_string(), "unknown": unknown, "waits_for": approval });
        out.print(&json, |_| "")?;
    } else {
        eprintln!("postroom: {}", text::lines(error.to_string().trim_end()));
        approval.iter().for_each(|id| eprintln!("To answer: postroom approve {id}, or postroom reject {id}"));
    }
    Ok(Exit::Failed)
}

/// Until standard input closes.
pub async fn serve(args: McpArgs, mut config: Config) -> Result<Exit> {
    // Other servers' tools are not passed on.
    config.mcp.off = true;
    let offer = Offer::new(open(config, None).await?, args.approver, false);
    match rmcp::serve_server(offer, rmcp::transport::stdio()).await {
        Ok(service) => drop(service.waiting().await?),
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(error).context("the client does not speak MCP"),
    }
    Ok(Exit::Done)
}
