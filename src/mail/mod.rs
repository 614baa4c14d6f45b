//! MIME to message, and reply to MIME. Pure.

pub mod reply;
