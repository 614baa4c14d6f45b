//! `classify`: the daemon's own verdicts on mail in files, with nothing stored or changed.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::Exit;
use super::output::{self, Output, bad, column};
use crate::config::Config;
use crate::connector::Connectors;
use crate::domain::message::{Message, Unreadable, guarded};
use crate::domain::text::one_line;
use crate::domain::verdict::{Author, Label, Meeting, Stage, Verdict};
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::mail::{self, mbox};
use crate::meeting::consult::consult_calendar;
use crate::triage::adviser::{Adviser, Input};
use crate::triage::encoder::{self, Encoder};
use crate::triage::{self, Context};

const MAX_DEPTH: usize = 32;
const ENCODER_BATCH: usize = 128;

#[derive(clap::Args)]
pub struct Args {
    /// .eml files, folders of them, Maildirs or mbox files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Line {
    file: String,
    /// The message's position in an mbox, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    #[serde(flatten)]
    result: Classified,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Classified {
    Verdict {
        label: Label,
        confidence: f64,
        stage: Stage,
        model: Option<String>,
        author: Author,
        unsure: bool,
        archive: bool,
        escalate: bool,
        order_ids: Vec<String>,
        meeting: Option<Meeting>,
        subject: String,
        reasons: Vec<String>,
    },
    Error {
        error: String,
    },
}

/// A message's bytes, or why there are none.
type Raw = Result<Vec<u8>, String>;

pub async fn run(args: Args, config: Config, out: Output) -> Result<Exit> {
    let connectors = Connectors::new(&config, &Arc::new(Keys::ephemeral()?))?;
    let encoder = Encoder::configured(&config.triage.encoder)?;
    let adviser = Adviser::new(connectors.llm.as_ref());
    let mut files = Vec::new();
    args.paths.into_iter().for_each(|path| collect(path, 0, &mut files));
    let bar = output::progress_bar("files");
    bar.set_length(files.len() as u64);

    let mut exit = Exit::Done;
    let mut mails = bar.wrap_iter(files.iter()).flat_map(|path| {
        let messages = open(path, config.max_message_size).unwrap_or_else(|error| {
            exit = Exit::Failed;
            Box::new(std::iter::once((None, Err(error.to_string()))))
        });
        messages.map(move |(index, raw)| (path, index, raw.and_then(|raw| parse(&raw))))
    });
    loop {
        let batch: Vec<_> = mails.by_ref().take(if encoder.is_some() { ENCODER_BATCH } else { 1 }).collect();
        if batch.is_empty() {
            break;
        }
        let readable: Vec<_> = batch.iter().map(|(.., message)| message.as_ref().ok()).collect();
        let vectors = encoder::vectors(encoder.as_ref(), &readable, &config.owner);
        for ((path, index, message), vector) in batch.into_iter().zip(vectors) {
            // In a Maildir the flags follow the colon in the name.
            let flagged = path.to_string_lossy().rsplit_once(":2,").is_some_and(|(_, flags)| flags.contains('F'));
            let context =
                Context { rules: &config.rules, flagged, vector: vector.as_deref(), ..Context::plain(&config.owner) };
            let result = classify(message, context, &config, &connectors, adviser.as_ref())
                .await
                .unwrap_or_else(|error| Classified::Error { error });
            let line = Line { file: path.display().to_string(), index, result };
            bar.suspend(|| out.print(&line, describe))?;
        }
    }
    drop(mails);
    if files.is_empty() {
        eprintln!("postroom: found no mail there; in a folder it reads .eml and .mbox files and Maildirs");
    }
    Ok(exit)
}

/// A path that was named is always read. In a folder, only what looks like mail is, and no link is followed.
fn collect(path: PathBuf, depth: usize, files: &mut Vec<PathBuf>) {
    let Ok(entries) = fs::read_dir(&path) else { return files.push(path) };
    let holds_mail = path.file_name().is_some_and(|name| name == "cur" || name == "new");
    let is_maildir = path.join("cur").is_dir() || path.join("new").is_dir();
    let mut entries: Vec<_> = entries.flatten().collect();
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (Ok(kind), path) = (entry.file_type(), entry.path()) else { continue };
        let hidden = entry.file_name().to_string_lossy().starts_with('.');
        let named_as_mail =
            path.extension().is_some_and(|end| ["eml", "mbox"].iter().any(|mail| end.eq_ignore_ascii_case(mail)));
        if kind.is_file() && !hidden && (holds_mail || named_as_mail) {
            files.push(path);
        } else if kind.is_dir() && !hidden && depth < MAX_DEPTH && !(is_maildir && entry.file_name() == "tmp") {
            collect(path, depth + 1, files);
        }
    }
}

fn open(path: &Path, limit: usize) -> std::io::Result<Box<dyn Iterator<Item = (Option<usize>, Raw)>>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut reader = mail::saved::restore(BufReader::new(file))?;
    // One mail saved from an mbox may keep its `From ` line, and is not to be split at the next one.
    let single = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("eml"));
    if !single && mbox::is_mbox(reader.fill_buf()?) {
        let raw = |read: std::io::Result<Result<_, crate::domain::message::Unreadable>>| {
            read.map_err(|e| e.to_string())?.map_err(|e| e.text)
        };
        return Ok(Box::new((1..).map(Some).zip(mbox::messages(reader, limit).map(raw))));
    }
    let mut raw = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut raw)?;
    let raw = if raw.len() > limit { Err(Unreadable::too_large(size).text) } else { Ok(raw) };
    Ok(Box::new(std::iter::once((None, raw))))
}

fn parse(raw: &[u8]) -> Result<Message, String> {
    guarded(|| mail::parse(raw)).map_err(|unreadable| unreadable.text)
}

async fn classify(
    message: Result<Message, String>,
    context: Context<'_>,
    config: &Config,
    connectors: &Connectors,
    adviser: Option<&Adviser>,
) -> Result<Classified, String> {
    let (message, owner) = (message?, context.owner);
    let mut verdict = guarded(|| Ok(triage::classify(&message, &context))).map_err(|unreadable| unreadable.text)?;
    if let Some(adviser) = adviser {
        let input = Input { message: &message, config, owner, stored: None, receipts: &Receipts::default() };
        adviser.advise(input, &mut verdict).await.map_err(|error| error.to_string())?;
    }
    consult_calendar(connectors, None, &message, &mut verdict, owner, &Receipts::default()).await;
    let unsure = verdict.is_unsure();
    let Verdict { label, confidence, stage, archive, escalate, order_ids, meeting, reasons, model, author, .. } =
        verdict;
    let reasons = reasons.into_iter().map(|reason| reason.text).collect();
    Ok(Classified::Verdict {
        label,
        confidence,
        stage,
        model,
        author,
        unsure,
        archive,
        escalate,
        order_ids,
        meeting,
        subject: message.subject,
        reasons,
    })
}

fn describe(line: &Line) -> String {
    let file = one_line(&line.file, 300) + &line.index.map(|index| format!(" #{index}")).unwrap_or_default();
    let Classified::Verdict { label, confidence, archive, escalate, meeting, subject, .. } = &line.result else {
        let error = if let Classified::Error { error } = &line.result { error.as_str() } else { "" };
        return format!("{}  {file}: {}", bad(column("error", 9)), one_line(error, 300));
    };
    let action = match meeting {
        _ if *archive => "archive".into(),
        _ if *escalate => "escalate".into(),
        Some(meeting) => meeting.answer.to_string(),
        None => "leave".into(),
    };
    format!(
        "{}  {:>3.0}%  {action:<8}  {}  {file}",
        column(&label.to_string(), 9),
        confidence * 100.0,
        column(subject, 44)
    )
}
