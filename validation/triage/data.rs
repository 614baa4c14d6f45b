//! The messages: corpora of real mail, and the project's own model-written ones.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use postroom::validation::{Features, Kind, Label, Message, features, parse};
use sha2::{Digest, Sha256};

use crate::envelope::{self, OWNER};

/// The sources whose terms allow training, each with the kinds that its label `other` stands for. Every other source
/// is only scored.
pub const TRAINING: [(&str, &[Kind]); 18] = [
    ("airline-bookings", NOTICES),
    ("apache-james", BY_PEOPLE),
    ("banking77", &[Kind::Correspondence]),
    ("banorte-notices", NOTICES),
    ("carrier-notices", NOTICES),
    ("cfpb", &[]),
    ("devise-i18n", NOTICES),
    ("django-allauth", NOTICES),
    ("enron-berkeley", BY_PEOPLE),
    ("markup-gmail", NOTICES),
    ("nhtsa", &[]),
    ("parakweet", BY_PEOPLE),
    ("postmark-templates", NOTICES),
    ("recognizers-text", BY_PEOPLE),
    ("sisimai", &[Kind::Notice, Kind::Absence]),
    ("spamassassin-easy-ham", BY_PEOPLE),
    ("spamassassin-hard-ham", &[Kind::Notice, Kind::Talk, Kind::Correspondence]),
    ("spamassassin-spam", &[]),
];
const NOTICES: &[Kind] = &[Kind::Notice, Kind::Obligation];
const BY_PEOPLE: &[Kind] = &[Kind::Thanks, Kind::Confirmation, Kind::Talk, Kind::Correspondence];

pub struct Sample {
    pub label: Label,
    /// The kinds of which it may be. Most messages have only a label, and training finds the likeliest kind.
    pub kinds: Vec<Kind>,
    /// A real message's source, or the kind that a written message names.
    pub source: String,
    pub origin: Origin,
    /// The training source that it is left out with. None for a message that is only scored.
    pub fold: Option<usize>,
    pub raw: Vec<u8>,
    pub message: Message,
    /// Absent when no model sees the message.
    pub features: Option<Features>,
    /// The encoder's.
    pub vector: Option<Vec<f32>>,
}

#[derive(Clone, PartialEq)]
pub enum Origin {
    Written,
    /// A real message, in the corpus with this folder name.
    Corpus {
        name: String,
        language: Option<String>,
        reserved: bool,
    },
}

impl Sample {
    pub fn is_written(&self) -> bool {
        self.origin == Origin::Written
    }

    pub fn owner(&self) -> Option<&'static str> {
        self.is_written().then_some(OWNER)
    }

    /// A bare mail with this text, of the same kinds and source.
    pub fn with_text(&self, text: &str) -> Result<Self> {
        let raw = format!("From: kim@example.org\nContent-Type: text/plain; charset=utf-8\n\n{text}\n");
        let sample = Self::new(self.label, self.kinds.clone(), &self.source, self.origin.clone(), raw.into_bytes())?;
        Ok(Self { fold: self.fold, ..sample })
    }

    fn new(label: Label, kinds: Vec<Kind>, source: &str, origin: Origin, raw: Vec<u8>) -> Result<Self> {
        let message = parse(&raw).map_err(|unreadable| anyhow!(unreadable.text))?;
        let mut sample = Self {
            label,
            kinds,
            source: source.into(),
            origin,
            fold: None,
            raw,
            message,
            features: None,
            vector: None,
        };
        sample.features = features(&sample.message, sample.owner());
        Ok(sample)
    }
}

fn label(name: &str) -> Result<Label> {
    name.parse().with_context(|| format!("{name:?} is no label"))
}

fn kinds_of(label: Label) -> Vec<Kind> {
    Kind::all().filter(|kind| kind.label() == label && !matches!(kind, Kind::Dispute | Kind::Obligation)).collect()
}

/// A third of the messages that state their language are the reserve, which is read only on request.
pub fn corpus(folder: &Path, with_reserve: bool) -> Result<Vec<Sample>> {
    let index = folder.join("labels.tsv");
    let index = fs::read_to_string(&index).with_context(|| format!("cannot read {}", index.display()))?;
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let language_column = index.lines().next().and_then(|head| head.split('\t').position(|name| name == "lang"));
    let mut samples = Vec::new();
    for line in index.lines().skip(1) {
        let cells: Vec<_> = line.split('\t').collect();
        let [file, label_name, source, ..] = cells[..] else {
            bail!("labels.tsv needs a file, a label and a source on this line: {line}");
        };
        let language = language_column.and_then(|column| cells.get(column)).map(|language| language.to_string());
        let reserved = language.is_some() && Sha256::digest(file)[0] % 3 == 0;
        if reserved && !with_reserve {
            continue;
        }
        let (label, fold) = (label(label_name)?, TRAINING.iter().position(|(name, _)| *name == source));
        let kinds = match (label, fold) {
            (Label::Other, Some(fold)) => TRAINING[fold].1.to_vec(),
            (Label::Marketing, _) if source != "spamassassin-spam" => vec![Kind::Promotion],
            _ => kinds_of(label),
        };
        let raw = fs::read(folder.join(file)).with_context(|| format!("cannot read {file}"))?;
        let origin = Origin::Corpus { name: name.to_string(), language, reserved };
        samples.push(Sample { fold, ..Sample::new(label, kinds, source, origin, raw).context(file.to_owned())? });
    }
    Ok(samples)
}

/// A message is a line `@@ LABEL [KIND] [bulk|auto] | subject`, and its body below.
///
/// The files of one series, such as `de-w1.txt` and `fr-w1.txt`, tell like stories, so they are left out together.
pub fn written(folder: &Path) -> Result<Vec<Sample>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|end| end == "txt"));
    files.sort();
    let (mut samples, mut series) = (Vec::new(), HashMap::new());
    for file in &files {
        let name = file.file_name().and_then(|name| name.to_str()?.split_once('-'));
        let (language, name) = name.with_context(|| format!("{} is not named LANGUAGE-SERIES.txt", file.display()))?;
        let count = series.len();
        let number = *series.entry(name).or_insert(count);
        for text in format!("\n{}", fs::read_to_string(file)?).split("\n@@").skip(1) {
            let sample = one_written(text, language).with_context(|| format!("in {}", file.display()))?;
            samples.push(Sample { fold: Some(number % TRAINING.len()), ..sample });
        }
    }
    Ok(samples)
}

fn one_written(text: &str, language: &str) -> Result<Sample> {
    let (heading, body) = text.split_once('\n').unwrap_or((text, ""));
    let (names, subject) = heading.split_once('|').unwrap_or((heading, ""));
    let mut names = names.split_whitespace();
    let [label_name, kind, sent] = std::array::from_fn(|_| names.next().unwrap_or_default());
    let label = label(label_name)?;
    let kinds = match kind {
        "" => kinds_of(label),
        "request" | "reschedule" | "gathering" => vec![Kind::Meeting],
        "angry" | "polite" | "terse" | "review" | "followup" | "relayed" | "forwarded" => vec![Kind::Complaint],
        "dispute" => vec![Kind::Dispute],
        "promotion" | "newsletter" => vec![Kind::Promotion],
        "pitch" => vec![Kind::Pitch],
        "notice" => vec![Kind::Notice],
        "obligation" => vec![Kind::Obligation],
        "absence" => vec![Kind::Absence],
        "thanks" | "praise" => vec![Kind::Thanks],
        "confirmation" | "cancellation" => vec![Kind::Confirmation],
        "personal" | "list" => vec![Kind::Talk],
        "question" | "supplier" | "colleague" | "note" => vec![Kind::Correspondence],
        _ => bail!("{kind:?} is no kind"),
    };
    if kinds.iter().any(|kind| kind.label() != label) {
        bail!("{kind:?} is no kind of {label}");
    }
    let (headers, footer) = envelope::of(label, kind, sent, language, text.trim());
    let (subject, body) = (subject.trim(), body.trim_end());
    let raw = format!("{headers}Subject: {subject}\nContent-Type: text/plain; charset=utf-8\n\n{body}\n{footer}");
    Sample::new(label, kinds, kind, Origin::Written, raw.into_bytes())
}
