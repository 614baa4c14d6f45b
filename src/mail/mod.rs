//! MIME to message, and reply to MIME. Pure.
