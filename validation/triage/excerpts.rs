//! More examples for the built-in model, cut from the long messages.
//!
//! The real messages are mostly long, and the real promotions nearly all have a mailing's headers. Without short, bare
//! excerpts of them, the model would learn length and headers in place of the words.

use anyhow::Result;
use postroom::validation::Label;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::data::Sample;

const SEED: u64 = 1;
const FROM_EACH: usize = 3;
const MAX_BYTES: usize = 400;

pub fn of(seen: &[&Sample]) -> Result<Vec<Sample>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(SEED);
    let mut excerpts = Vec::new();
    for sample in seen {
        let texts = sample.features.as_ref().map(|features| &features.text);
        let Some(whole) = texts.filter(|text| text.len() > MAX_BYTES) else { continue };
        // Any sentence of an ordinary mail is ordinary. It takes more to see a complaint or a promotion, and a part of
        // a request to meet may well be none.
        let min_bytes = match sample.label {
            Label::Other => 40,
            Label::Complaint | Label::Marketing => 200,
            Label::Meeting => continue,
        };
        for _ in 0..FROM_EACH {
            let length = rng.random_range(min_bytes..MAX_BYTES);
            let start = rng.random_range(0..whole.len() - length);
            let excerpt = whole.get(whole.floor_char_boundary(start)..whole.floor_char_boundary(start + length));
            excerpts.push(sample.with_text(excerpt.unwrap_or(whole))?);
        }
    }
    Ok(excerpts)
}
