//! Trains triage's models, and scores them on sources that they have not seen. See README.md in the folder above.

mod data;
mod envelope;
mod excerpts;
mod personal;
mod regression;
mod report;
mod train;
mod vectors;

use std::fs;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use postroom::validation::{Encoder, Label, Model, parse, verdict};

use data::Sample;
use report::{Outcome, Report};
use train::Models;

#[derive(Parser)]
struct Args {
    /// Folders with a labels.tsv
    #[arg(required = true)]
    corpora: Vec<PathBuf>,
    /// The encoder's folder, to train and score that stage too
    #[arg(long)]
    encoder: Option<PathBuf>,
    /// Replace the weights in src/triage/model
    #[arg(long, requires = "encoder")]
    write: bool,
    /// Print only the cross-validation, as is right while you tune
    #[arg(long)]
    tuning: bool,
    /// Also read and score the reserve
    #[arg(long, conflicts_with = "tuning")]
    reserve: bool,
    /// Also time both stages
    #[arg(long)]
    time: bool,
    /// Cargo adds this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let (args, root) = (Args::parse(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let encoder = args.encoder.as_deref().map(Encoder::load).transpose()?;
    let mut samples = data::written(&root.join("validation/training"))?;
    let written = samples.len();
    for folder in &args.corpora {
        samples.extend(data::corpus(folder, args.reserve)?);
    }
    // The order of the examples changes the weights, and that of the arguments must not.
    samples[written..].sort_by(|a, b| a.source.cmp(&b.source));
    println!("{} real messages and {written} model-written ones", samples.len() - written);
    if let Some(encoder) = &encoder {
        vectors::attach(&mut samples, encoder)?;
    }

    let models = Models::train(&samples)?;
    let outcomes = |with_encoder| samples.iter().map(|sample| outcome(sample, &models, with_encoder)).collect();
    let mut report = Report(vec![("built in", outcomes(false))]);
    report.0.extend(encoder.as_ref().map(|_| ("with the encoder", outcomes(true))));
    report.cross_validation();
    if !args.tuning {
        report.targets();
    }
    personal::print(&report.0, &models, args.tuning);
    if args.time {
        print_times(&samples[written..], encoder.as_ref())?;
    }

    let Model { words, head } = models.whole();
    let same = words.0 == Model::BUILT_IN.words.0;
    println!("\nThe built-in model's weights {} those in the binary.", if same { "equal" } else { "differ from" });
    if args.write {
        fs::write(root.join("src/triage/model/words.bin"), words.0)?;
        fs::write(root.join("src/triage/model/head.bin"), head.0)?;
    }
    Ok(())
}

fn outcome<'a>(sample: &'a Sample, models: &Models, with_encoder: bool) -> Outcome<'a> {
    let (model, vector) = (models.stranger_to(sample), sample.vector.as_deref().filter(|_| with_encoder));
    let chances = sample.features.as_ref().map(|features| model.scores(features, vector).probabilities());
    Outcome {
        sample,
        verdict: verdict(&sample.message, sample.owner(), model, vector),
        chances: [Label::Complaint, Label::Marketing].map(|label| chances.map_or(0.0, |it| it.of_label(label))),
    }
}

fn print_times(real: &[Sample], encoder: Option<&Encoder>) -> Result<()> {
    let pass = |_| {
        let started = Instant::now();
        for message in real.iter().flat_map(|sample| parse(&sample.raw)) {
            black_box(verdict(&message, None, Model::BUILT_IN, None));
        }
        started.elapsed().as_secs_f64() * 1000.0 / real.len() as f64
    };
    let best = (0..5).map(pass).fold(f64::MAX, f64::min);
    println!("\nBuilt in: {best:.3} ms a message, parsing included (the best of 5 passes)");
    if let Some(encoder) = encoder {
        println!("The encoder: {:.0} ms for each message that it reads", vectors::time(real, encoder)?);
    }
    Ok(())
}
