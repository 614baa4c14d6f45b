//! Standard output: JSON for programs, or text for people.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::time::Duration;

use anyhow::Result;
use console::{Alignment, StyledObject, pad_str, style};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::domain::action::{ActionKind, ActionState};
use crate::domain::text;
use crate::store::ActionView;

#[derive(Debug, Clone, Copy)]
pub struct Output {
    pub json: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct Closed;

impl Output {
    /// Prints `value` as one line of JSON, or else what `text` makes of it.
    pub fn print<T: Serialize, D: Display>(self, value: &T, text: impl FnOnce(&T) -> D) -> Result<()> {
        if self.json { write_line(serde_json::to_string(value)?) } else { write_line(text(value)) }
    }

    /// Prints what is only for people.
    pub fn say(self, text: impl Display) -> Result<()> {
        if self.json { Ok(()) } else { write_line(text) }
    }
}

fn write_line(line: impl Display) -> Result<()> {
    match writeln!(std::io::stdout().lock(), "{line}") {
        Err(e) if e.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
        other => Ok(other?),
    }
}

/// On standard error, and only in a terminal. It clears itself when it is dropped.
pub fn progress_bar(what: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} {bar:30} {pos}/{len}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(0).with_style(style).with_message(what).with_finish(indicatif::ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// Outside text, made safe for a terminal and exactly `width` columns wide.
pub fn column(text: &str, width: usize) -> String {
    pad_str(&text::one_line(text, width), width, Alignment::Left, Some("…")).into_owned()
}

pub fn good<D>(text: D) -> StyledObject<D> {
    style(text).green()
}

pub fn uncertain<D>(text: D) -> StyledObject<D> {
    style(text).yellow()
}

pub fn bad<D>(text: D) -> StyledObject<D> {
    style(text).red().bold()
}

pub fn action_state(state: ActionState) -> StyledObject<ActionState> {
    match state {
        ActionState::Done => good(state),
        ActionState::Failed | ActionState::Unknown => bad(state),
        _ => uncertain(state),
    }
}

pub fn action_line(action: &ActionView) -> String {
    let to = action.channel.as_ref().map(|channel| format!(" to {channel}")).unwrap_or_default();
    let note = action.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
    // This kind is whatever goes to the operator in shadow mode too, such as a digest or the text of `notify`.
    let what = if action.kind == ActionKind::Alert { "notification".into() } else { action.kind.to_string() };
    format!("{}  {what}{to}: {}{note}", action.id, action_state(action.state))
}
