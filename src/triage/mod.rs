//! From a message to a verdict, and from a verdict to a plan. Pure, and handed the time.

mod classify;
pub mod meeting;
mod new_text;
pub mod opinion;
mod order_ids;
mod owner_word;
mod phrases;
pub mod plan;
mod signals;
#[cfg(test)]
mod tests;
mod wording;

pub use classify::{Context, classify};
