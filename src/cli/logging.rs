//! The log, on standard error. `RUST_LOG` sets the level.

use std::io::{self, IsTerminal, Write};

use tracing::Level;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

use crate::domain::scrub::scrub;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn install(daemon: bool, format: Format) {
    let usual = if daemon { "warn,postroom=info" } else { "warn" };
    let level = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new(format!("{usual},sqlx=error,rmcp=off,rrule=error")));
    // Below `info`, libraries print what goes over the wire, passwords included.
    let no_wire = filter_fn(|event| event.target().starts_with("postroom") || *event.level() <= Level::INFO);
    let lines = fmt::layer().with_writer(|| Scrubbed).with_target(false);
    let lines = match format {
        Format::Text => lines.with_ansi(io::stderr().is_terminal()).boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(level).with(no_wire).with(lines).init();
}

/// The formatter writes each event whole, so a secret is never split between two writes.
struct Scrubbed;

impl Write for Scrubbed {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(scrub(&String::from_utf8_lossy(event)).as_bytes())?;
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
