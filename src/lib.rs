//! Postroom is a program: see the README. As a library it offers one thing, its [`Agent`], with your own tools.
//!
//! ```no_run
#![doc = include_str!("../examples/agent.rs")]
//! ```

// Outside input must never be able to cause a panic.
#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)]

mod acceptance;
mod agent;
mod backtest;
mod backup;
mod cli;
mod config;
mod connector;
mod daemon;
mod dispatch;
mod domain;
mod evidence;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod http;
mod installation;
mod mail;
mod meeting;
mod store;
mod triage;
#[doc(hidden)]
pub mod validation;

pub use agent::builder::{Agent, Error, Tool};
pub use agent::event::Event;
#[doc(hidden)]
pub use cli::main;
