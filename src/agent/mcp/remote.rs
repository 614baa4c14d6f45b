//! A server's tool as the agent sees it: its name, its rights, and its result as text.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::model::{self, CallToolRequestParams, ContentBlock, ResourceContents};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::server::Server;
use crate::agent::local::Workspace;
use crate::agent::schema;
use crate::agent::tool::{Call, Permission, Spec, Tool, ToolError};
use crate::domain::rights::matches;
use crate::domain::text;

/// What the providers of models allow.
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 4000;
const MAX_TOOLS: usize = 500;

struct Remote {
    spec: Spec,
    /// The server's own name for it.
    original: String,
    server: Arc<Server>,
    workspace: Arc<Workspace>,
}

pub fn tools(server: &Arc<Server>, workspace: &Arc<Workspace>, mut listed: Vec<model::Tool>) -> Vec<Arc<dyn Tool>> {
    let config = &server.config;
    let among = |patterns: &[String], name: &str| patterns.iter().any(|pattern| matches(pattern, name));
    listed
        .retain(|tool| config.tools.iter().all(|only| among(only, &tool.name)) && !among(&config.exclude, &tool.name));
    if listed.len() > MAX_TOOLS {
        tracing::warn!("MCP server `{}`: only its first {MAX_TOOLS} tools are used; choose with `tools`", server.name);
    }
    let (mut tools, mut taken) = (Vec::<Arc<dyn Tool>>::new(), HashSet::new());
    for tool in listed.into_iter().take(MAX_TOOLS) {
        let mut name = prefix(&server.name) + &plain(&tool.name);
        if name.len() > MAX_NAME_BYTES || !taken.insert(name.clone()) {
            name = format!("{}_{}", text::cut(&name, MAX_NAME_BYTES - 9), text::cut(&digest(tool.name.as_bytes()), 8));
        }

        // Only the operator's word counts. A server's `readOnlyHint` is true of fetching a URL, which is an effect.
        let effect = !among(&config.read_only, &tool.name);
        let spec = Spec {
            name,
            description: text::cut(tool.description.as_deref().unwrap_or_default(), MAX_DESCRIPTION_BYTES).into(),
            parameters: schema::portable((*tool.input_schema).clone()),
            effect,
            outside: true,
            writes_for_all: false,
            repeatable: !effect,
            permission: config.writes.filter(|_| effect).unwrap_or(Permission::Allow),
        };
        let (server, workspace) = (server.clone(), workspace.clone());
        tools.push(Arc::new(Remote { spec, original: tool.name.into_owned(), server, workspace }));
    }
    tools
}

/// What the names of a server's tools begin with.
pub fn prefix(server: &str) -> String {
    format!("{}_", text::cut(&plain(server), MAX_NAME_BYTES / 2))
}

fn plain(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

#[async_trait]
impl Tool for Remote {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    async fn call(&self, arguments: Value, _: &Call) -> Result<String, ToolError> {
        let arguments = arguments.as_object().cloned().unwrap_or_default();
        let request = CallToolRequestParams::new(self.original.clone()).with_arguments(arguments);
        let result = self.server.call(request).await?;
        let mut parts = Vec::new();
        // A server that has both says the same in each.
        if !result.content.iter().any(|block| matches!(block, ContentBlock::Text(_))) {
            parts.extend(result.structured_content.as_ref().map(Value::to_string));
        }
        for block in result.content {
            parts.push(self.render(block).await);
        }
        let text = if parts.is_empty() { "[The server gave an empty result.]".into() } else { parts.join("\n") };
        if result.is_error == Some(true) { Err(ToolError::Failed(text)) } else { Ok(text) }
    }
}

impl Remote {
    async fn render(&self, block: ContentBlock) -> String {
        let (data, media_type) = match block {
            ContentBlock::Text(content) => return content.text,
            ContentBlock::ResourceLink(link) => return format!("[{}: {}]", link.name, link.uri),
            ContentBlock::Image(image) => (image.data, image.mime_type),
            ContentBlock::Audio(audio) => (audio.data, audio.mime_type),
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::BlobResourceContents { blob, mime_type, .. } => (blob, mime_type.unwrap_or_default()),
                ResourceContents::TextResourceContents { text, .. } => return text,
                _ => return "[A resource of an unknown kind.]".into(),
            },
            _ => return "[Content of an unknown kind.]".into(),
        };
        let extension = match media_type.split_once('/') {
            Some((_, known @ ("png" | "jpeg" | "gif" | "webp" | "pdf" | "wav" | "ogg" | "zip"))) => known.to_owned(),
            _ => "bin".to_owned(),
        };
        let saving = self.workspace.clone().blocking(move |workspace| {
            let bytes = STANDARD.decode(data)?;
            let path = format!("received/{}.{extension}", text::cut(&digest(&bytes), 16));
            workspace.write(&path, &bytes, false)?;
            Ok(format!("{} bytes, saved in the workspace as {path}", bytes.len()))
        });
        let fate = saving.await.unwrap_or_else(|error| format!("not saved: {error}"));
        format!("[{}, {fate}]", text::one_line(&media_type, 60))
    }
}
