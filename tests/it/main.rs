//! End-to-end tests: the real binary against real servers. Run them with `tests/run`.

mod acceptance;
mod acceptance_unipile;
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
#[cfg(feature = "full-tests")]
mod full;
mod github_hook;
mod github_polling;
mod files;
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
