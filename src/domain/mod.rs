//! The vocabulary that every other module speaks: messages, verdicts, actions, cases and people. It does no I/O.

pub mod action;
pub mod alert;
pub mod button;
pub mod case;
pub mod enquiry;
pub mod failure;
pub mod id;
pub mod language;
pub mod llm;
pub mod local_time;
pub mod message;
pub mod notification;
pub mod person;
pub mod place;
pub mod policy;
pub mod pull;
pub mod rights;
pub mod route;
pub mod rule;
pub mod run;
pub mod scrub;
pub mod text;
pub mod timer;
pub mod verdict;
