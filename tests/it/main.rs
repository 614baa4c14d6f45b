//! End-to-end tests: the real binary against real servers. Run them with `tests/run`.

mod api;
mod api_access;
mod api_resources;
mod api_send;
mod archiving;
mod bad_input;
mod classify;
mod commands;
mod configuration;
mod daemon;
mod escalation;
mod evidence;
mod faults;
mod files;
#[cfg(feature = "full-tests")]
mod full;
mod heartbeat;
mod intake;
mod maildir;
mod main_job;
mod meetings;
mod preflight;
mod support;
mod timers;
mod triage;
