//! What only API v1 has: moves that take a whole thread, and mail that is written as a form.

mod compose;
mod send;
mod transfer;
