//! The messages: a corpus of real mail, and the project's own model-written ones.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use postroom::validation::{EventType, Features, LABELS, Message, features, parse};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

/// These state no licence, so nothing is ever trained on them.
pub const SCORING: [&str; 4] = ["twitter-complaints", "zh-shopping-reviews", "ccert", "openbmc-list"];
/// Where the messages labelled `other` are ordinary personal and list mail.
pub const PERSONAL: [&str; 4] = ["spamassassin-easy-ham", "enron-berkeley", "ccert", "openbmc-list"];
pub const WRITTEN: &str = "model-written";

const JOINED: usize = 1500;
const MAX_JOINED_PART_BYTES: usize = 400;
const EXCERPTS_EACH: usize = 2;
const EXCERPT_CHARS: std::ops::Range<usize> = 60..300;

pub struct Sample {
    /// An index into `LABELS`.
    pub label: usize,
    pub source: String,
    /// Empty unless it came from the corpus.
    pub raw: Vec<u8>,
    pub message: Message,
    /// Absent when a hard fact decides, so that no model sees the message.
    pub features: Option<Features>,
    /// The encoder's.
    pub vector: Option<Vec<f32>>,
    /// It was made from other samples.
    pub derived: bool,
}

impl Sample {
    fn new(label: usize, source: &str, message: Message) -> Self {
        let features = features(&message);
        Self { label, source: source.into(), raw: Vec::new(), message, features, vector: None, derived: false }
    }

    fn of_text(label: usize, source: &str, subject: &str, body: &str) -> Self {
        Self::new(label, source, Message { subject: subject.into(), ..Message::new(EventType::EmailReply, body) })
    }

    fn text(&self) -> &str {
        self.features.as_ref().map_or("", |features| &features.text)
    }
}

fn label(name: &str) -> Result<usize> {
    let is_named = |label| format!("{label:?}").to_lowercase() == name;
    LABELS.into_iter().position(is_named).with_context(|| format!("{name:?} is no label"))
}

pub fn corpus(folder: &Path) -> Result<Vec<Sample>> {
    let index = folder.join("labels.tsv");
    let index = fs::read_to_string(&index).with_context(|| format!("cannot read {}", index.display()))?;
    let sample = |line: &str| {
        let [file, name, source, ..] = line.split('\t').collect::<Vec<_>>()[..] else {
            bail!("labels.tsv needs a file, a label and a source on this line: {line}");
        };
        let raw = fs::read(folder.join(file)).with_context(|| format!("cannot read {file}"))?;
        let message = parse(&raw).map_err(|unreadable| anyhow::anyhow!("{file}: {}", unreadable.text))?;
        Ok(Sample { raw, ..Sample::new(label(name)?, source, message) })
    };
    index.lines().skip(1).map(sample).collect()
}

/// A message is a line `@@ label | subject`, and its body below.
pub fn written(folder: &Path) -> Result<Vec<Sample>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|end| end == "txt"));
    files.sort();
    let mut samples = Vec::new();
    for file in files {
        for message in format!("\n{}", fs::read_to_string(&file)?).split("\n@@").skip(1) {
            let (heading, body) = message.split_once('\n').unwrap_or((message, ""));
            let (name, subject) = heading.split_once('|').unwrap_or((heading, ""));
            let label = label(name.trim()).with_context(|| format!("in {}", file.display()))?;
            samples.push(Sample::of_text(label, WRITTEN, subject.trim(), body));
        }
    }
    Ok(samples)
}

/// The written messages are mostly short and the real ones mostly long, which a model would learn in place of
/// the labels. So this makes long ones from the first, and short ones from the second.
pub fn derived(samples: &[Sample], rng: &mut impl Rng) -> Vec<Sample> {
    let [_, complaint, marketing, other] = [0, 1, 2, 3];
    let mut derived = Vec::new();

    let is_chinese = |sample: &Sample| sample.text().chars().any(|c| ('一'..='鿿').contains(&c));
    let mut short: Vec<_> = samples.iter().filter(|sample| sample.source == WRITTEN).collect();
    short.retain(|sample| sample.text().len() < MAX_JOINED_PART_BYTES && [complaint, other].contains(&sample.label));
    for _ in 0..JOINED {
        let Some(first) = short.choose(rng) else { break };
        let (count, mut text) = (rng.random_range(2..7), first.text().to_owned());
        // A complaint stays one with some harmless sentences around it.
        let fits = |next: &&&Sample| next.label >= first.label && is_chinese(next) == is_chinese(first);
        for next in std::iter::from_fn(|| short.choose(rng)).filter(fits).take(count) {
            text = format!("{text} {}", next.text());
        }
        derived.push(Sample::of_text(first.label, WRITTEN, "", &text));
    }

    // Any part of a promotion or an ordinary mail is one too. That does not hold for a request to meet.
    for sample in samples.iter().filter(|sample| !SCORING.contains(&sample.source.as_str())) {
        let chars: Vec<_> = sample.text().chars().collect();
        if chars.len() > EXCERPT_CHARS.end && [complaint, marketing, other].contains(&sample.label) {
            for _ in 0..EXCERPTS_EACH {
                let length =
                    rng.random_range(if sample.label == other { EXCERPT_CHARS } else { 200..EXCERPT_CHARS.end });
                let text: String = chars.iter().skip(rng.random_range(0..chars.len() - length)).take(length).collect();
                derived.push(Sample::of_text(sample.label, &sample.source, "", &text));
            }
        }
    }
    derived.into_iter().map(|sample| Sample { derived: true, ..sample }).collect()
}
