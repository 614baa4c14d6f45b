//! Trains triage's models, and scores them on sources that they have not seen. See README.md in the folder above.

mod data;
mod regression;
mod report;
mod rules;
mod train;
mod vectors;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use postroom::validation::{Encoder, Model, PerLabel, Verdict, needs_encoder, parse, verdict};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use data::{SCORING, Sample};
use report::Outcome;
use train::Trained;

const SEED: u64 = 1;

#[derive(Parser)]
struct Args {
    /// The folder with labels.tsv
    corpus: PathBuf,
    /// The encoder's folder, to train and score that stage too
    #[arg(long)]
    encoder: Option<PathBuf>,
    /// Replace the weights in src/triage/model
    #[arg(long, requires = "encoder")]
    write: bool,
    /// Cargo adds this
    #[arg(long, hide = true)]
    bench: bool,
}

/// A model for each source that may be trained on, which has not seen that source, and one that has seen them all.
struct Models<'a> {
    without: BTreeMap<&'a str, Trained>,
    whole: Trained,
}

impl<'a> Models<'a> {
    fn train(samples: &'a [Sample], phrases: bool) -> Self {
        let sources: BTreeSet<_> = real(samples).map(|sample| &*sample.source).collect();
        let sources = sources.into_iter().filter(|source| !SCORING.contains(source));
        let without = sources.map(|source| (source, Trained::on(samples, Some(source), phrases))).collect();
        let mut models = Self { without, whole: Trained::on(samples, None, phrases) };

        // A model is too sure of itself on the sources that it knows, so its confidence is fitted on the others.
        let logits = |sample: &Sample| {
            let (model, features) = (models.without.get(&*sample.source)?.model(), sample.features.as_ref()?);
            let head = model.head.logits(PerLabel::default(), features, sample.vector.as_deref().unwrap_or_default());
            Some(([model.words.logits(features), head], sample.label))
        };
        let both: Vec<_> = real(samples).filter_map(logits).collect();
        let words: Vec<_> = both.iter().map(|&([words, _], label)| ([words, PerLabel::default()], label)).collect();
        let ([alone, _], together) = (regression::calibrate(&words), regression::calibrate(&both));
        models.without.values_mut().chain([&mut models.whole]).for_each(|model| model.calibrate(alone, together));
        models
    }

    fn verdict(&self, sample: &Sample, with_encoder: bool) -> Verdict {
        let model = self.without.get(&*sample.source).unwrap_or(&self.whole).model();
        let judge = |vector| verdict(&sample.message, |reading| model.judge(reading, vector));
        let first = judge(None);
        if with_encoder && needs_encoder(&first) { judge(sample.vector.as_deref()) } else { first }
    }
}

fn real(samples: &[Sample]) -> impl Iterator<Item = &Sample> {
    samples.iter().filter(|sample| !sample.raw.is_empty())
}

fn main() -> Result<()> {
    let (args, root) = (Args::parse(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let encoder = args.encoder.as_deref().map(Encoder::load).transpose()?;
    let (mut samples, written) = (data::corpus(&args.corpus)?, data::written(&root.join("validation/training"))?);
    println!("{} real messages and {} model-written ones; seed {SEED}", samples.len(), written.len());
    samples.extend(written);
    if let Some(encoder) = &encoder {
        vectors::attach(&mut samples, encoder)?;
    }
    samples.extend(data::derived(&samples, &mut Xoshiro256PlusPlus::seed_from_u64(SEED)));

    let score = |title, judge: &dyn Fn(&Sample) -> Verdict| {
        let outcomes: Vec<_> = real(&samples).map(|sample| Outcome { sample, verdict: judge(sample) }).collect();
        report::print(title, &outcomes);
    };
    score("Rules alone", &|sample| verdict(&sample.message, rules::judge));
    let without_phrases = Models::train(&samples, false);
    score("Built in, with no weight on the phrase lists", &|sample| without_phrases.verdict(sample, false));
    let models = Models::train(&samples, true);
    score("Built in", &|sample| models.verdict(sample, false));
    if encoder.is_some() {
        score("With the encoder", &|sample| models.verdict(sample, true));
    }

    let count = real(&samples).count() as f64;
    println!("\nBuilt in: {:.3} ms a message, parsing included (the best of 5 passes)", time(&samples) / count);
    if let Some(encoder) = &encoder {
        let asked = real(&samples).filter(|sample| needs_encoder(&models.verdict(sample, false))).count() as f64;
        let time = vectors::time(&samples, encoder)?;
        println!(
            "The encoder: {time:.0} ms for each message that it reads, and it reads {:.0}%",
            100.0 * asked / count
        );
    }

    let Model { words, head } = models.whole.model();
    let same = words.0 == Model::BUILT_IN.words.0;
    println!("The built-in model's weights {} those in the binary.", if same { "equal" } else { "differ from" });
    if args.write {
        fs::write(root.join("src/triage/model/words.bin"), words.0)?;
        fs::write(root.join("src/triage/model/head.bin"), head.0)?;
    }
    Ok(())
}

/// Milliseconds from the bytes of all real messages to their verdicts.
fn time(samples: &[Sample]) -> f64 {
    let pass = |_| {
        let started = Instant::now();
        for message in real(samples).flat_map(|sample| parse(&sample.raw)) {
            black_box(verdict(&message, |reading| Model::BUILT_IN.judge(reading, None)));
        }
        started.elapsed().as_secs_f64() * 1000.0
    };
    (0..5).map(pass).fold(f64::MAX, f64::min)
}
