//! The optional sentence encoder: a text in any of fifty languages to a vector of its meaning.

pub mod fetch;
pub mod files;
mod tensors;
mod tokens;

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use anyhow::{Result, anyhow};
use candle_core::{DType, Device, Tensor};
use candle_nn::{LayerNorm, Module, VarBuilder};
use candle_transformers::models::bert::{BertEncoder, Config};

use self::tensors::Tensors;
use self::tokens::Tokenizer;
use crate::config::ConfigError;
use crate::config::triage::EncoderChoice;
use crate::domain::message::Message;
use crate::domain::person::Person;
use crate::triage::{self, model};

/// Time grows with every token, and a message says what it wants early.
const MAX_TOKENS: usize = 128;
/// Of twelve. The last three are tuned to match paraphrases, and tell the kinds of message apart less well.
const LAYERS: usize = 9;
const TOKEN_TABLE: &str = "embeddings.word_embeddings.weight";
const BATCH: usize = 8;

pub struct Encoder {
    tokenizer: Tokenizer,
    tensors: Tensors,
    /// What is added to the token at each position.
    positions: Tensor,
    norm: LayerNorm,
    layers: BertEncoder,
}

/// For each message, the vector for triage's `Context`. If the encoder fails, the built-in model decides alone.
pub fn vectors(encoder: Option<&Encoder>, messages: &[Option<&Message>], owner: &Person) -> Vec<Option<Vec<f32>>> {
    let attempt = |encoder: &Encoder| {
        let attempt = catch_unwind(AssertUnwindSafe(|| encoder.read(messages, owner)));
        let attempt = attempt.unwrap_or_else(|_| Err(anyhow!("it crashed")));
        attempt.inspect_err(|e| tracing::warn!("the encoder failed, so the built-in model decides: {e:#}")).ok()
    };
    encoder.and_then(attempt).unwrap_or_else(|| vec![None; messages.len()])
}

impl Encoder {
    pub fn configured(choice: &EncoderChoice) -> Result<Option<Self>, ConfigError> {
        if *choice == EncoderChoice::Off { Ok(None) } else { Self::load(&files::folder(choice)?).map(Some) }
    }

    pub fn load(folder: &Path) -> Result<Self, ConfigError> {
        let (config, tokenizer) = (files::CONFIG.read(folder)?, files::TOKENIZER.read(folder)?);
        Self::build(&config, &tokenizer, files::WEIGHTS.open(folder)?)
            .map_err(|e| ConfigError(format!("cannot load the encoder in {}: {e:#}", folder.display())))
    }

    fn build(config: &[u8], tokenizer: &[u8], weights: File) -> Result<Self> {
        let config = Config { num_hidden_layers: LAYERS, ..serde_json::from_slice(config)? };
        let tensors = Tensors::open(weights)?;
        let is_used = |name: &str| {
            name.starts_with("embeddings.LayerNorm.")
                || (0..LAYERS).any(|layer| name.starts_with(&format!("encoder.layer.{layer}.")))
        };
        let weights = VarBuilder::from_tensors(tensors.load(is_used)?, DType::F32, &Device::Cpu);
        let positions = tensors.rows("embeddings.position_embeddings.weight", &Vec::from_iter(0..MAX_TOKENS as u32))?;
        Ok(Self {
            tokenizer: Tokenizer::from_json(tokenizer)?,
            positions: positions.broadcast_add(&tensors.rows("embeddings.token_type_embeddings.weight", &[0])?)?,
            norm: candle_nn::layer_norm(config.hidden_size, config.layer_norm_eps, weights.pp("embeddings.LayerNorm"))?,
            layers: BertEncoder::load(weights.pp("encoder"), &config)?,
            tensors,
        })
    }

    fn read(&self, messages: &[Option<&Message>], owner: &Person) -> Result<Vec<Option<Vec<f32>>>> {
        let text = |message: &Option<&Message>| {
            let (features, built_in) = triage::features((*message)?, owner)?;
            model::needs_encoder(&built_in).then(|| features.for_encoder())
        };
        let texts: Vec<_> = messages.iter().map(text).collect();
        tracing::debug!(messages = texts.iter().flatten().count(), "encoding");
        let mut vectors = self.embed(&texts.iter().flatten().cloned().collect::<Vec<_>>())?.into_iter();
        Ok(texts.iter().map(|text| text.as_ref().and_then(|_| vectors.next())).collect())
    }

    /// A vector of length 1 for each text.
    pub fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let mut tokens = Vec::new();
        for (at, text) in texts.iter().enumerate() {
            tokens.push((at, self.tokenizer.tokens(text, MAX_TOKENS)?));
        }
        // Texts of like length waste little on padding.
        tokens.sort_by_key(|(_, ids)| ids.len());
        let mut vectors = Vec::new();
        for batch in tokens.chunks(BATCH) {
            let (places, ids): (Vec<_>, Vec<_>) = batch.iter().map(|(at, ids)| (*at, ids.as_slice())).unzip();
            vectors.extend(places.into_iter().zip(self.embed_batch(&ids)?));
        }
        vectors.sort_by_key(|(at, _)| *at);
        Ok(vectors.into_iter().map(|(_, vector)| vector).collect())
    }

    fn embed_batch(&self, batch: &[&[u32]]) -> Result<Vec<Vec<f32>>> {
        let width = batch.iter().map(|ids| ids.len()).max().unwrap_or_default();
        let cells = || batch.iter().flat_map(|ids| (0..width).map(|at| ids.get(at).copied()));
        let ids: Vec<_> = cells().map(Option::unwrap_or_default).collect();
        let tokens = self.tensors.rows(TOKEN_TABLE, &ids)?.reshape((batch.len(), width, ()))?;
        let inputs = self.norm.forward(&tokens.broadcast_add(&self.positions.narrow(0, 0, width)?)?)?;
        let is_text = Tensor::from_iter(cells().map(|id| f32::from(id.is_some())), &Device::Cpu)?;
        // Attention adds this to its scores, so that the padding gets none.
        let mask = ((&is_text - 1.0)? * f64::from(f32::MAX))?.reshape((batch.len(), 1, 1, width))?;
        let states = self.layers.forward(&inputs, &mask)?;
        let sums = states.broadcast_mul(&is_text.reshape((batch.len(), width, 1))?)?.sum(1)?;
        Ok(sums.broadcast_div(&sums.sqr()?.sum_keepdim(1)?.sqrt()?)?.to_vec2()?)
    }
}
