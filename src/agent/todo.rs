//! The tools that act on the run itself: its to-do list and its answer.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::tool::{self, Spec, Tool, ToolError};
use crate::domain::run::{TodoItem, TodoStatus};
use crate::domain::text::one_line;

pub const FINAL_ANSWER: &str = "final_answer";
const REWRITE: &str = "rewrite_todo_list";
const UPDATE: &str = "update_todo_status";
pub const NAMES: [&str; 3] = [REWRITE, UPDATE, FINAL_ANSWER];
const MAX_ITEMS: usize = 50;
const MAX_ITEM_CHARS: usize = 300;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rewrite {
    /// What is still to do, in order.
    items: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Update {
    updates: Vec<Change>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Change {
    id: usize,
    status: TodoStatus,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Answer {
    #[schemars(with = "String")]
    answer: Value,
}

/// For listing. A run does their work itself.
pub fn tools() -> Vec<Arc<dyn Tool>> {
    let specs = [
        Spec::new::<Rewrite>(REWRITE, "Plan a task of several steps. Replaces the open items of your to-do list."),
        Spec::new::<Update>(UPDATE, "Set the status of items of your to-do list."),
        Spec::new::<Answer>(FINAL_ANSWER, "Give your answer, and end the run."),
    ];
    let outside = async |_: Value, _| Err(ToolError::failed("this tool works only inside a run; use `postroom ask`"));
    specs.into_iter().map(|spec| tool::from_fn(spec, outside)).collect()
}

/// The call's result, and the new list if it changed. The result of `final_answer` is the answer.
pub fn call(name: &str, arguments: Value, list: &[TodoItem]) -> Result<(String, Option<Vec<TodoItem>>), ToolError> {
    let mut list = list.to_vec();
    match name {
        REWRITE => {
            let Rewrite { items } = tool::arguments(arguments)?;
            list.retain(|item| matches!(item.status, TodoStatus::Completed | TodoStatus::Cancelled));
            if list.len() + items.len() > MAX_ITEMS {
                return Err(ToolError::Failed(format!("the list holds at most {MAX_ITEMS} items")));
            }
            let ids = list.last().map_or(1, |item| item.id + 1)..;
            let item = |(id, text): (_, String)| TodoItem {
                id,
                content: one_line(&text, MAX_ITEM_CHARS),
                status: TodoStatus::Pending,
            };
            list.extend(ids.zip(items).map(item));
        }
        UPDATE => {
            for Change { id, status } in tool::arguments::<Update>(arguments)?.updates {
                let unknown = || ToolError::Failed(format!("the list has no item {id}, so nothing was changed"));
                list.iter_mut().find(|item| item.id == id).ok_or_else(unknown)?.status = status;
            }
        }
        // A sub-agent's answer is JSON, which a model often writes as an object.
        _ => match tool::arguments::<Answer>(arguments)?.answer {
            Value::Null => return Err(ToolError::failed("bad arguments: `answer` is missing")),
            Value::String(answer) => return Ok((answer, None)),
            other => return Ok((other.to_string(), None)),
        },
    }
    Ok((show(&list), Some(list)))
}

pub fn show(list: &[TodoItem]) -> String {
    let lines = list.iter().map(|TodoItem { id, content, status }| format!("\n{id}. [{status}] {content}"));
    format!("To-do list:{}", lines.collect::<String>())
}
