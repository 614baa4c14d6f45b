//! The encoder's vectors. They take minutes, so they are kept in the build folder under their text's hash.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use postroom::validation::{DIMENSIONS, Encoder};
use sha2::{Digest, Sha256};

use crate::data::Sample;

const KEY: usize = 32;
const TIMED: usize = 128;
/// So many of the kept vectors are made again, to see that the encoder still gives them.
const CHECKED: usize = 16;

pub fn attach(samples: &mut [Sample], encoder: &Encoder) -> Result<()> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("triage-vectors.bin");
    let stored = fs::read(&path).unwrap_or_default();
    let record = |record: &[u8]| {
        let (key, floats) = record.split_at(KEY);
        (key.to_vec(), floats.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    };
    let mut known: HashMap<_, Vec<_>> = stored.chunks_exact(KEY + 4 * DIMENSIONS).map(record).collect();
    let key = |text: &String| Sha256::digest(text).to_vec();
    let missing: Vec<_> = samples.iter().filter_map(text).filter(|text| !known.contains_key(&key(text))).collect();

    let mut file = File::options().create(true).append(true).open(&path)?;
    for (done, texts) in (0..).step_by(256).zip(missing.chunks(256)) {
        eprintln!("encoding: {done} of {}", missing.len());
        for (text, vector) in texts.iter().zip(encoder.embed(texts)?) {
            let floats = vector.iter().flat_map(|float| float.to_le_bytes());
            file.write_all(&key(text).into_iter().chain(floats).collect::<Vec<_>>())?;
            known.insert(key(text), vector);
        }
    }
    let texts = spread(samples, CHECKED);
    for (text, fresh) in texts.iter().zip(encoder.embed(&texts)?) {
        let cosine: f32 = fresh.iter().zip(&known[&key(text)]).map(|(a, b)| a * b).sum();
        ensure!(cosine > 0.9999, "the encoder has changed; delete {}", path.display());
    }
    for sample in samples {
        sample.vector = text(sample).and_then(|text| known.get(&key(&text)).cloned());
    }
    Ok(())
}

fn text(sample: &Sample) -> Option<String> {
    Some(sample.features.as_ref()?.for_encoder())
}

/// About `count` texts from all over the samples.
fn spread(samples: &[Sample], count: usize) -> Vec<String> {
    samples.iter().step_by(samples.len().div_ceil(count).max(1)).filter_map(text).collect()
}

/// Milliseconds for each message that the encoder reads.
pub fn time(samples: &[Sample], encoder: &Encoder) -> Result<f64> {
    let texts = spread(samples, TIMED);
    let started = Instant::now();
    encoder.embed(&texts)?;
    Ok(started.elapsed().as_secs_f64() * 1000.0 / texts.len() as f64)
}
