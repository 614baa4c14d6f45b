//! From a message to a verdict, and from a verdict to a plan. Pure, and handed the time.

mod classify;
mod judgement;
pub mod meeting;
pub mod model;
mod new_text;
pub mod opinion;
mod order_ids;
mod owner_word;
mod phrases;
pub mod plan;
mod signals;
#[cfg(test)]
mod tests;

pub use classify::{Context, classify, classify_by, features};
pub use judgement::{Judgement, Reading};
pub use new_text::NewText;
pub use phrases::{Matches, Topic};
pub use signals::Signals;
