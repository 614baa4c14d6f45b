//! What Postroom would have done with a mailbox's past mail, held against what its owner did. It changes nothing.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use chrono::{DateTime, SubsecRound, Utc};
use indicatif::ProgressBar;
use serde::Serialize;
use tokio::task::block_in_place;

use crate::config::Config;
use crate::connector::mailbox::Mailbox;
use crate::connector::mailbox::history::{Found, Past};
use crate::connector::{Configured, Source};
use crate::domain::failure::Failure;
use crate::domain::message::{Message, Sent, guarded};
use crate::domain::person::Person;
use crate::domain::policy::SourcePolicy;
use crate::domain::rule::{Promotions, Rules, SenderHistory};
use crate::domain::verdict::{Label, Verdict};
use crate::evidence::receipt::Receipts;
use crate::installation::Postroom;
use crate::mail;
use crate::store::Ownership;
use crate::triage::encoder::{self, Encoder};
use crate::triage::personal::Personal;
use crate::triage::{self, Context};

/// From this chance of a complaint, a mail that is not escalated is a near miss.
const NEAR_MISS: f32 = 0.15;

pub struct Options {
    pub since: DateTime<Utc>,
    /// The most mails to read from one folder.
    pub limit: usize,
    /// Where the corrections are kept. There is none before the first run.
    pub installation: Option<Postroom>,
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
    /// The least certain first.
    pub archive: Vec<Judged>,
    /// Newest first.
    pub escalate: Vec<Judged>,
    /// Those that might be complaints and were not escalated, the likeliest first.
    pub near_misses: Vec<Judged>,
    /// Those in `archive` that the owner answered or flagged.
    pub mistakes: Vec<Judged>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Judged {
    pub source: String,
    pub arrived: DateTime<Utc>,
    pub from: Option<String>,
    pub subject: String,
    pub label: Label,
    pub confidence: f64,
    /// The shipped model's chance that it is a complaint.
    pub complaint_chance: f64,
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
    fn add(&mut self, Sent { at, recipients, in_reply_to, thread, .. }: Sent) {
        for recipient in recipients {
            self.first_written_to.entry(recipient).and_modify(|first| *first = at.min(*first)).or_insert(at);
        }
        self.answered.extend(in_reply_to);
        if let Some(thread) = thread {
            self.last_in_thread.entry(thread).and_modify(|last| *last = at.max(*last)).or_insert(at);
        }
    }

    /// Only what was sent before the mail came counts, or each answer would protect the mail that it answers.
    fn had_written_to(&self, message: &Message, arrived: DateTime<Utc>, owner: &Person) -> bool {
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
    /// By the id of the person whose mailboxes they are, or None for the shared ones.
    correspondence: HashMap<Option<String>, Correspondence>,
    /// Gmail shows the inbox's mail in All Mail too.
    seen: HashSet<[u8; 32]>,
    report: Report,
}

/// How one mailbox's mail is judged.
struct Setting<'a> {
    source: &'a str,
    policy: SourcePolicy,
    rules: Rules,
    promotions: HashMap<String, Promotions>,
    personal: Option<Personal>,
}

fn owner_of(policy: &SourcePolicy) -> Option<String> {
    policy.personal.then(|| policy.person.id.clone())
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
        correspondence: HashMap::new(),
        seen: HashSet::new(),
        report: Report { since: options.since.trunc_subsecs(0), labels, ..Report::default() },
    };
    let done = backtest.read(sources, progress).await;
    for mailbox in sources.iter().filter_map(|source| source.connector.mailbox()) {
        mailbox.close().await;
    }
    done?;

    let mut report = backtest.report;
    for mails in [&mut report.archive, &mut report.escalate, &mut report.near_misses] {
        mails.sort_by_key(|mail| std::cmp::Reverse(mail.arrived));
    }
    report.archive.sort_by(|a, b| a.confidence.total_cmp(&b.confidence));
    report.near_misses.sort_by(|a, b| b.complaint_chance.total_cmp(&a.complaint_chance));
    report.mistakes = report.archive.iter().filter(|mail| mail.answered || mail.flagged).cloned().collect();
    Ok(report)
}

impl Backtest<'_> {
    async fn read(&mut self, sources: &[&Configured<dyn Source>], progress: &ProgressBar) -> Result<()> {
        let mailboxes: Vec<_> = sources.iter().filter_map(|it| Some((*it, it.connector.mailbox()?))).collect();
        let named = |name: &str, failure| anyhow::Error::new(failure).context(format!("cannot read source {name}"));
        let mut policies = Vec::new();
        for &(source, mailbox) in &mailboxes {
            progress.set_message(format!("{}: sent mail", source.name));
            let address = source.connector.address(&Receipts::default()).await;
            let policy = self.config.policy_at(&source.name, address.as_deref());
            if self.config.triage.read_sent {
                self.read_sent(mailbox, owner_of(&policy)).await.map_err(|failure| named(&source.name, failure))?;
            }
            policies.push(policy);
        }
        for ((source, mailbox), policy) in mailboxes.into_iter().zip(policies) {
            let setting = self.setting(&source.name, policy).await?;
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
                    block_in_place(|| self.judge(&setting, mails));
                    progress.inc(count);
                }
            };
            mailbox.past(since, limit, &mut see).await.map_err(|failure| named(&source.name, failure))?;
        }
        Ok(())
    }

    async fn setting<'s>(&self, source: &'s str, policy: SourcePolicy) -> Result<Setting<'s>> {
        let rules = self.config.rules.for_source(source);
        let mut setting = Setting { source, policy, rules, promotions: HashMap::new(), personal: None };
        if let Some(postroom) = &self.options.installation {
            // All of one owner's mailboxes learn together, so a new one is judged as it would be.
            let owner = owner_of(&setting.policy).unwrap_or_default();
            let mut accounts = postroom.store.ownerships(None).await?.into_iter();
            let is_ours = |it: &Ownership| it.owner.as_ref().map_or(it.source == source, |theirs| *theirs == owner);
            if let Some((account, _)) = accounts.find(|(_, ownership)| is_ours(ownership)) {
                setting.promotions = postroom.store.promotions(&account).await?;
                setting.personal = postroom.personal_model(&account).await?;
            }
        }
        Ok(setting)
    }

    async fn read_sent(&mut self, mailbox: Mailbox<'_>, owner: Option<String>) -> Result<(), Failure> {
        let correspondence = self.correspondence.entry(owner).or_default();
        let mut position = None;
        loop {
            let page = mailbox.sent(position.as_deref(), &Receipts::default()).await?;
            self.report.sent += page.mails.len();
            page.mails.into_iter().for_each(|mail| correspondence.add(mail.sent));
            if !page.more {
                return Ok(());
            }
            position = page.position;
        }
    }

    fn judge(&mut self, setting: &Setting, mails: Vec<Option<Past>>) {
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
        let vectors = encoder::vectors(self.encoder.as_ref(), &messages, &setting.policy.person);
        for ((past, message), vector) in fresh.into_iter().zip(vectors) {
            match guarded(|| Ok(self.verdict(setting, &message, past.arrived, vector.as_deref()))) {
                Ok(verdict) => self.count(setting, &past, message, verdict),
                Err(_) => self.report.unreadable += 1,
            }
        }
    }

    /// As on the day it came, when it had no flag yet.
    fn verdict(&self, setting: &Setting, message: &Message, arrived: DateTime<Utc>, vector: Option<&[f32]>) -> Verdict {
        let Setting { policy, rules, promotions, personal, .. } = setting;
        let (owner, correspondence) = (&policy.person, self.correspondence.get(&owner_of(policy)));
        let sender_history = SenderHistory {
            written_to: correspondence.is_some_and(|it| it.had_written_to(message, arrived, owner)),
            promotions: message.mail_from().and_then(|from| promotions.get(&from).copied()),
        };
        let context = Context { rules, sender_history, vector, personal: personal.as_ref(), ..Context::plain(owner) };
        let mut verdict = triage::classify(message, &context);
        policy.limit(&mut verdict);
        verdict
    }

    fn count(&mut self, Setting { source, policy, .. }: &Setting, past: &Past, message: Message, verdict: Verdict) {
        let from = message.mail_from();
        // Gmail's All Mail holds what the owner sent, too.
        if from.as_deref().is_some_and(|from| policy.person.has_address(from)) && !verdict.archive {
            return;
        }
        let (correspondence, report) = (self.correspondence.get(&owner_of(policy)), &mut self.report);
        let answered = past.answered || correspondence.is_some_and(|it| it.answers(&message, past));
        let complaint = verdict.chances.map_or(0.0, |chances| chances.complaint);
        report.messages += 1;
        report.answered += usize::from(answered);
        report.flagged += usize::from(past.flagged);
        *report.labels.entry(verdict.label).or_default() += 1;
        let list = match verdict {
            Verdict { archive: true, .. } => &mut report.archive,
            Verdict { escalate: true, .. } => &mut report.escalate,
            Verdict { label, .. } if label != Label::Complaint && complaint >= NEAR_MISS => &mut report.near_misses,
            _ => return,
        };
        list.push(Judged {
            source: (*source).into(),
            arrived: past.arrived.trunc_subsecs(0),
            from,
            subject: message.subject,
            label: verdict.label,
            confidence: verdict.confidence,
            complaint_chance: (f64::from(complaint) * 100.0).round() / 100.0,
            answered,
            flagged: past.flagged,
            reasons: verdict.reasons.into_iter().map(|reason| reason.text).collect(),
        });
    }
}
