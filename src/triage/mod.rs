//! From a message to a verdict, and from a verdict to a plan.
//!
//! Only `adviser`, which asks a language model, and `encoder`, which loads a model's files, do any I/O. The rest are
//! pure functions that are handed the time.

pub mod adviser;
mod classify;
mod colleague;
pub mod encoder;
pub mod invitation;
mod judgement;
mod letters;
pub mod model;
mod new_text;
pub mod opinion;
mod order_ids;
mod owner_word;
pub mod personal;
mod phrases;
pub mod plan;
mod signals;
#[cfg(test)]
mod tests;

pub use classify::{Context, classify, classify_by, features};
pub use new_text::NewText;
pub use owner_word::corrected;
pub use signals::{Signals, is_no_reply};
