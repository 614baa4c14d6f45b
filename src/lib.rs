//! Postroom is a program: see the README. As a library it offers one thing, its [`Agent`], with your own tools.
//!
//! ```no_run
#![doc = include_str!("../examples/agent.rs")]
//! ```

// Outside input must never be able to cause a panic.
#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)]

mod acceptance;
mod action;
mod adviser;
mod agent;
mod backtest;
mod backup;
mod button;
mod calendar;
mod case;
mod cli;
mod config;
mod connector;
mod daemon;
mod dispatch;
mod encoder;
mod evidence;
mod failure;
#[cfg(test)]
mod fuzz;
mod http;
mod id;
mod installation;
mod language;
mod llm;
mod local_time;
mod mail;
mod meeting;
mod message;
mod owner;
mod rights;
mod route;
mod rule;
mod run;
mod scrub;
mod store;
mod text;
mod timer;
mod triage;
#[doc(hidden)]
pub mod validation;
mod verdict;

pub use agent::builder::{Agent, Error, Tool};
pub use agent::event::Event;
#[doc(hidden)]
pub use cli::main;
