//! End-to-end tests: the real binary against real servers. Run them with `tests/run`.

mod acceptance;
mod acceptance_unipile;
mod api;
mod api_access;
mod api_resources;
mod api_send;
mod archiving;
mod bad_input;
mod channels;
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
#[cfg(feature = "full-tests")]
mod full;
mod github_hook;
mod github_hook;
mod github_polling;
mod github_polling;
mod heartbeat;
mod intake;
mod maildir;
mod main_job;
mod meetings;
mod preflight;
mod slack_channel;
mod slack_source;
mod support;
mod telegram;
mod telegram_channel;
mod timers;
mod triage;
mod unipile;
