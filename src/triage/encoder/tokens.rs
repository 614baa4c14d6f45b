//! A text as the encoder's tokens.
//!
//! The `tokenizers` crate keeps this vocabulary in a tree of some 300 MB. A hash table needs a tenth of that, so only
//! the normaliser is the crate's, and the search for the best split into pieces is done here.

use std::collections::HashMap;

use anyhow::{Error, Result};
use serde::Deserialize;
use tokenizers::{NormalizedString, Normalizer, NormalizerWrapper};

const START: u32 = 0;
const END: u32 = 2;
/// The last of the tokens that stand for no text.
const UNKNOWN: u32 = 3;
/// SentencePiece's mark for the start of a word.
const WORD_START: char = '▁';
const MAX_PIECE_CHARS: usize = 16;
/// How much less likely an unknown character is than the rarest piece, as in SentencePiece.
const UNKNOWN_PENALTY: f64 = 10.0;

pub struct Tokenizer {
    normalizer: NormalizerWrapper,
    pieces: Pieces,
}

/// Each piece's token and log probability.
struct Pieces {
    known: HashMap<Box<str>, (u32, f64)>,
    unknown: f64,
}

impl Tokenizer {
    pub fn from_json(json: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            normalizer: NormalizerWrapper,
            model: Unigram,
        }
        #[derive(Deserialize)]
        struct Unigram {
            vocab: Vec<(Box<str>, f64)>,
        }
        let File { normalizer, model } = serde_json::from_slice(json)?;
        Ok(Self { normalizer, pieces: Pieces::new(model.vocab) })
    }

    /// At most `limit` tokens, with the marks for the start and the end.
    pub fn tokens(&self, text: &str, limit: usize) -> Result<Vec<u32>> {
        let mut text = NormalizedString::from(text);
        self.normalizer.normalize(&mut text).map_err(Error::msg)?;
        let pieces = text.get().split_whitespace().flat_map(|word| self.pieces.split(&format!("{WORD_START}{word}")));
        Ok([START].into_iter().chain(pieces.take(limit.saturating_sub(2))).chain([END]).collect())
    }
}

impl Pieces {
    fn new(vocabulary: Vec<(Box<str>, f64)>) -> Self {
        let unknown = vocabulary.iter().map(|(_, score)| *score).fold(0.0, f64::min) - UNKNOWN_PENALTY;
        let numbered = (0..).zip(vocabulary).skip(UNKNOWN as usize + 1);
        Self { known: numbered.map(|(token, (piece, score))| (piece, (token, score))).collect(), unknown }
    }

    /// The likeliest split of a word, by the Viterbi algorithm.
    fn split(&self, word: &str) -> Vec<u32> {
        let edges: Vec<_> = word.char_indices().map(|(at, _)| at).chain([word.len()]).collect();
        // For each edge, the best way there: its score, its last token, and the edge at which that token starts.
        let mut best = vec![(0.0, UNKNOWN, 0)];
        for (end, &to) in edges.iter().enumerate().skip(1) {
            let starts = edges.iter().zip(&best).enumerate().skip(end.saturating_sub(MAX_PIECE_CHARS));
            let ways = starts.filter_map(|(start, (&from, &(before, ..)))| {
                let known = self.known.get(word.get(from..to)?).copied();
                let (token, score) = known.or((start + 1 == end).then_some((UNKNOWN, self.unknown)))?;
                Some((before + score, token, start))
            });
            best.extend(ways.reduce(|best, way| if way.0 > best.0 { way } else { best }));
        }
        let (mut tokens, mut end) = (Vec::new(), best.len() - 1);
        while let Some(&(_, token, start)) = best.get(end).filter(|_| end > 0) {
            tokens.push(token);
            end = start;
        }
        tokens.reverse();
        tokens.dedup_by(|a, b| [*a, *b] == [UNKNOWN; 2]);
        tokens
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_splits_into_its_likeliest_pieces_and_unknown_characters_are_one_token() {
        let marks = ["<s>", "<pad>", "</s>", "<unk>"].map(|mark| (mark, 0.0));
        let pieces = [("▁un", -2.0), ("▁unh", -3.0), ("happy", -2.0), ("appy", -4.0), ("▁", -1.0)];
        let pieces = Pieces::new(marks.into_iter().chain(pieces).map(|(piece, score)| (piece.into(), score)).collect());
        assert_eq!(pieces.split("▁unhappy"), [4, 6]);
        assert_eq!(pieces.split("▁ßøhappy"), [8, UNKNOWN, 6]);
        assert_eq!(pieces.split("▁</s>"), [8, UNKNOWN]);
    }
}
