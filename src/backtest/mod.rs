//! What Postroom would have done with a mailbox's past mail, held against what its owner did. It changes nothing.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use chrono::{DateTime, SubsecRound, Utc};
use indicatif::ProgressBar;
use serde::Serialize;
use tokio::task::block_in_place;

use crate::config::Config;
use crate::connector::history::{Found, History, Past};
use crate::connector::{Configured, Source};
use crate::encoder::{self, Encoder};
use crate::evidence::receipt::Receipts;
use crate::mail;
use crate::message::{Message, Sent, guarded};
use crate::owner::Owner;
use crate::rule::{Correction, Standing};
use crate::triage::{self, Context};
use crate::verdict::{Label, Verdict};

pub struct Options {
    pub since: DateTime<Utc>,
    /// The most mails to read from one folder.
    pub limit: usize,
    /// By sender.
    pub corrections: HashMap<String, Correction>,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub since: DateTime<Utc>,
    pub messages: usize,
    pub unreadable: usize,
    /// Over the limit.
    pub left_out: usize,
    /// The sent mails that showed whom the owner writes to, and what the owner answered.
    pub sent: usize,
    pub labels: BTreeMap<Label, usize>,
    pub answered: usize,
    pub flagged: usize,
    /// This and the next two are newest first.
    pub archive: Vec<Judged>,
    pub escalate: Vec<Judged>,
    /// Those in `archive` that the owner answered or flagged.
    pub mistakes: Vec<Judged>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Judged {
    pub source: String,
    pub arrived: DateTime<Utc>,
    pub from: Option<String>,
    pub subject: String,
    pub answered: bool,
    pub flagged: bool,
    pub reasons: Vec<String>,
}

/// What the Sent folders show.
#[derive(Default)]
struct Correspondence {
    first_written_to: HashMap<String, DateTime<Utc>>,
    answered: HashSet<String>,
    last_in_thread: HashMap<String, DateTime<Utc>>,
}

impl Correspondence {
    fn add(&mut self, Sent { at, recipients, in_reply_to, thread }: Sent) {
        for recipient in recipients {
            self.first_written_to.entry(recipient).and_modify(|first| *first = at.min(*first)).or_insert(at);
        }
        self.answered.extend(in_reply_to);
        if let Some(thread) = thread {
            self.last_in_thread.entry(thread).and_modify(|last| *last = at.max(*last)).or_insert(at);
        }
    }

    /// Only what was sent before the mail came counts, or each answer would protect the mail that it answers.
    fn had_written_to(&self, message: &Message, arrived: DateTime<Utc>, owner: &Owner) -> bool {
        let people = message.from.iter().chain(message.correspondent());
        let mut others = people.map(|person| person.address.to_lowercase()).filter(|it| !owner.has_address(it));
        others.any(|address| self.first_written_to.get(&address).is_some_and(|first| *first < arrived))
    }

    fn answers(&self, message: &Message, past: &Past) -> bool {
        let id = message.mail.as_ref().and_then(|mail| mail.message_id.as_ref());
        let last = past.thread.as_ref().and_then(|thread| self.last_in_thread.get(thread));
        id.is_some_and(|id| self.answered.contains(id)) || last.is_some_and(|last| *last > past.arrived)
    }
}

struct Backtest<'a> {
    config: &'a Config,
    options: &'a Options,
    encoder: Option<Encoder>,
    owner: Owner,
    correspondence: Correspondence,
    /// Gmail shows the inbox's mail in All Mail too.
    seen: HashSet<[u8; 32]>,
    report: Report,
}

/// Sources that are no mailbox are passed over. `progress` counts mails.
pub async fn run(
    config: &Config,
    sources: &[&Configured<dyn Source>],
    options: &Options,
    progress: &ProgressBar,
) -> Result<Report> {
    let labels = [Label::Meeting, Label::Complaint, Label::Marketing, Label::Other].map(|label| (label, 0)).into();
    let mut backtest = Backtest {
        config,
        options,
        encoder: Encoder::configured(&config.triage.encoder)?,
        owner: config.owner.clone(),
        correspondence: Correspondence::default(),
        seen: HashSet::new(),
        report: Report { since: options.since.trunc_subsecs(0), labels, ..Report::default() },
    };
    let done = backtest.read(sources, progress).await;
    for mailbox in sources.iter().filter_map(|source| source.connector.mailbox()) {
        mailbox.close().await;
    }
    done?;

    let mut report = backtest.report;
    for mails in [&mut report.archive, &mut report.escalate] {
        mails.sort_by_key(|mail| std::cmp::Reverse(mail.arrived));
    }
    report.mistakes = report.archive.iter().filter(|mail| mail.answered || mail.flagged).cloned().collect();
    Ok(report)
}

impl Backtest<'_> {
    async fn read(&mut self, sources: &[&Configured<dyn Source>], progress: &ProgressBar) -> Result<()> {
        let mailboxes: Vec<_> = sources.iter().filter_map(|it| Some((*it, it.connector.history()?))).collect();
        let named = |name: &str, failure| anyhow::Error::new(failure).context(format!("cannot read source {name}"));
        for &(source, history) in &mailboxes {
            progress.set_message(format!("{}: sent mail", source.name));
            if let Some(address) = source.connector.address(&Receipts::default()).await {
                self.owner.add_address(&address);
            }
            if self.config.triage.read_sent {
                self.read_sent(history).await.map_err(|failure| named(&source.name, failure))?;
            }
        }
        for (source, history) in mailboxes {
            progress.set_message(format!("{}: received mail", source.name));
            self.seen.clear();
            let Options { since, limit, .. } = *self.options;
            let mut see = |found| match found {
                Found::Listed { coming, left_out } => {
                    progress.inc_length(coming as u64);
                    self.report.left_out += left_out;
                }
                Found::Mails(mails) => {
                    let count = mails.len() as u64;
                    block_in_place(|| self.judge(&source.name, mails));
                    progress.inc(count);
                }
            };
            history.received(since, limit, &mut see).await.map_err(|failure| named(&source.name, failure))?;
        }
        Ok(())
    }

    async fn read_sent(&mut self, history: &dyn History) -> Result<(), crate::failure::Failure> {
        let mut position = None;
        loop {
            let page = history.sent(position.as_deref(), &Receipts::default()).await?;
            self.report.sent += page.mails.len();
            page.mails.into_iter().for_each(|sent| self.correspondence.add(sent));
            if !page.more {
                return Ok(());
            }
            position = page.position;
        }
    }

    fn judge(&mut self, source: &str, mails: Vec<Option<Past>>) {
        let mut fresh = Vec::new();
        for past in mails {
            let Some(past) = past else {
                self.report.unreadable += 1;
                continue;
            };
            if past.arrived < self.options.since || !self.seen.insert(mail::fingerprint(&past.mime).content) {
                continue;
            }
            match guarded(|| mail::parse(&past.mime)) {
                Ok(message) => fresh.push((past, message)),
                Err(_) => self.report.unreadable += 1,
            }
        }
        let messages: Vec<_> = fresh.iter().map(|(_, message)| Some(message)).collect();
        let vectors = encoder::vectors(self.encoder.as_ref(), &messages, &self.owner);
        for ((past, message), vector) in fresh.into_iter().zip(vectors) {
            match guarded(|| Ok(self.verdict(&message, past.arrived, vector.as_deref()))) {
                Ok(verdict) => self.count(source, &past, message, verdict),
                Err(_) => self.report.unreadable += 1,
            }
        }
    }

    /// As on the day it came, when it had no flag yet.
    fn verdict(&self, message: &Message, arrived: DateTime<Utc>, vector: Option<&[f32]>) -> Verdict {
        let standing = Standing {
            written_to: self.correspondence.had_written_to(message, arrived, &self.owner),
            correction: message.mail_from().and_then(|from| self.options.corrections.get(&from).copied()),
        };
        let (owner, rules) = (&self.owner, &self.config.rules);
        triage::classify(message, &Context { owner, rules, standing, flagged: false, own_mail: false, vector })
    }

    fn count(&mut self, source: &str, past: &Past, message: Message, verdict: Verdict) {
        let from = message.mail_from();
        // Gmail's All Mail holds what the owner sent, too.
        if from.as_deref().is_some_and(|from| self.owner.has_address(from)) && !verdict.archive {
            return;
        }
        let (answered, report) = (past.answered || self.correspondence.answers(&message, past), &mut self.report);
        report.messages += 1;
        report.answered += usize::from(answered);
        report.flagged += usize::from(past.flagged);
        *report.labels.entry(verdict.label).or_default() += 1;
        let list = match verdict {
            Verdict { archive: true, .. } => &mut report.archive,
            Verdict { escalate: true, .. } => &mut report.escalate,
            _ => return,
        };
        list.push(Judged {
            source: source.into(),
            arrived: past.arrived.trunc_subsecs(0),
            from,
            subject: message.subject,
            answered,
            flagged: past.flagged,
            reasons: verdict.reasons.into_iter().map(|reason| reason.text).collect(),
        });
    }
}
