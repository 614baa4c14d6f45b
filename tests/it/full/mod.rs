//! The slow tests, with the outside tools that `tests/run --full` installs.

mod openapi;
