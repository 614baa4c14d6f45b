//! Postroom is a program, not a library: see the README. Nothing here is a public interface.

// Outside input must never be able to cause a panic.
#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)]

mod acceptance;
mod action;
mod backtest;
mod button;
mod calendar;
mod case;
mod cli;
mod config;
mod connector;
mod daemon;
mod dispatch;
mod evidence;
mod failure;
mod http;
mod id;
mod mail;
mod meeting;
mod message;
mod owner;
mod route;
mod rule;
mod scrub;
mod store;
mod text;
mod timer;
mod triage;
mod verdict;

#[doc(hidden)]
pub use cli::main;
