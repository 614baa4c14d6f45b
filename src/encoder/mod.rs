//! The optional sentence encoder: a text in any of fifty languages to a vector of its meaning.

pub mod fetch;
pub mod files;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use anyhow::{Error, Result, anyhow};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::BertModel;
use tokenizers::{Tokenizer, TruncationParams};

use crate::config::ConfigError;
use crate::config::triage::EncoderChoice;
use crate::message::Message;
use crate::owner::Owner;
use crate::triage::{self, model};

/// Time grows with every token, and a message says what it wants early.
const MAX_TOKENS: usize = 96;
const BATCH: usize = 8;

pub struct Encoder {
    tokenizer: Tokenizer,
    bert: BertModel,
}

/// For each message, the vector for triage's `Context`. If the encoder fails, the built-in model decides alone.
pub fn vectors(encoder: Option<&Encoder>, messages: &[Option<&Message>], owner: &Owner) -> Vec<Option<Vec<f32>>> {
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
        Self::build(&config, &tokenizer, files::WEIGHTS.read(folder)?)
            .map_err(|e| ConfigError(format!("cannot load the encoder in {}: {e:#}", folder.display())))
    }

    fn build(config: &[u8], tokenizer: &[u8], weights: Vec<u8>) -> Result<Self> {
        let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)?;
        let bert = BertModel::load(weights, &serde_json::from_slice(config)?)?;
        let mut tokenizer = Tokenizer::from_bytes(tokenizer).map_err(Error::msg)?;
        let truncation = TruncationParams { max_length: MAX_TOKENS, ..Default::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(Error::msg)?;
        Ok(Self { tokenizer, bert })
    }

    fn read(&self, messages: &[Option<&Message>], owner: &Owner) -> Result<Vec<Option<Vec<f32>>>> {
        let text = |message: &Option<&Message>| {
            let (features, verdict) = triage::features((*message)?, owner)?;
            model::needs_encoder(&verdict).then(|| features.for_encoder())
        };
        let texts: Vec<_> = messages.iter().map(text).collect();
        let mut vectors = self.embed(&texts.iter().flatten().cloned().collect::<Vec<_>>())?.into_iter();
        Ok(texts.iter().map(|text| text.as_ref().and_then(|_| vectors.next())).collect())
    }

    /// A vector of length 1 for each text.
    pub fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>> {
        let mut tokens = Vec::new();
        for (at, text) in texts.iter().enumerate() {
            tokens.push((at, self.tokenizer.encode_fast(text.as_str(), true).map_err(Error::msg)?.get_ids().to_vec()));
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
        let tensor = |cells: Vec<u32>| Tensor::from_vec(cells, (batch.len(), width), &Device::Cpu);
        let ids = tensor(cells().map(Option::unwrap_or_default).collect())?;
        let mask = tensor(cells().map(|id| id.is_some().into()).collect())?;
        let states = self.bert.forward(&ids, &ids.zeros_like()?, Some(&mask))?;
        let sums = states.broadcast_mul(&mask.to_dtype(DType::F32)?.unsqueeze(2)?)?.sum(1)?;
        Ok(sums.broadcast_div(&sums.sqr()?.sum_keepdim(1)?.sqrt()?)?.to_vec2()?)
    }
}
