//! A series as a person reads it: a reviewer's questions about the period, each with its answer.
//!
//! One pass verifies the bundles and gathers the answers, and a second tells the stories. Every list has a limit, and
//! every count covers the whole period. The terminal, the JSON and the page show the same `Period`.

mod cases;
mod incidents;
mod mail;
mod outages;
pub mod page;
mod replies;
mod runs;
mod timeline;

use std::collections::BTreeMap;
use std::fmt;

use chrono::{DateTime, NaiveDate, Utc};
use serde::Serialize;

use self::cases::{Case, Cases};
use self::incidents::Incidents;
use self::mail::Mail;
use self::outages::{Outage, Outages};
use self::replies::Replies;
use self::runs::Runs;
use super::entry::Entry;
use super::series::{Member, Progress, Series, Verdict, Visitor};
use super::story::{Shortlist, Story};
use super::summary::Summary;
use super::verify::{Signer, Trusted};
use super::{ledger, wording};
use crate::domain::text::count;

/// Under one question.
const MAX_ROWS: usize = 500;
/// Of messages that belong to no case.
const MAX_STORIES: usize = 1000;
/// Actions, approvals and failures whose end is waited for. Further ones are only counted.
const MAX_OPEN: usize = 100_000;

#[derive(Debug, Serialize)]
pub struct Period {
    #[serde(flatten)]
    pub verdict: Verdict,
    pub answers: Vec<Answer>,
    pub cases: Vec<Case>,
    /// Of the messages that belong to no case, the most interesting first.
    pub stories: Vec<Story>,
    /// The ledger holds more stories than these.
    pub stories_capped: bool,
    #[serde(skip)]
    bundles: Vec<Member>,
    #[serde(skip)]
    outages: Vec<Outage>,
    /// The messages received on each day.
    #[serde(skip)]
    days: BTreeMap<NaiveDate, u64>,
}

#[derive(Debug, Serialize)]
pub struct Answer {
    pub topic: Topic,
    pub question: &'static str,
    pub tone: Tone,
    pub answer: String,
    /// What bears the answer out.
    pub rows: Vec<Row>,
    pub rows_left_out: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Topic {
    Completeness,
    Failures,
    Outages,
    Mail,
    Replies,
    Agent,
    Cases,
}

/// From worst to best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Tone {
    Bad,
    Warn,
    Plain,
    Good,
}

#[derive(Debug, Clone, Serialize)]
pub struct Row {
    pub at: DateTime<Utc>,
    pub tone: Tone,
    /// A word or two, such as `unsettled`.
    pub state: &'static str,
    pub text: String,
    /// Of an action, a message or a run.
    pub id: Option<String>,
    /// The message whose story tells more.
    pub message: Option<String>,
}

impl Row {
    fn new(at: DateTime<Utc>, tone: Tone, state: &'static str, text: String) -> Self {
        Self { at, tone, state, text, id: None, message: None }
    }
}

impl Answer {
    fn new(topic: Topic, tone: Tone, answer: String) -> Self {
        let question = match topic {
            Topic::Completeness => "Is it complete?",
            Topic::Failures => "What failed, and was it put right?",
            Topic::Outages => "When was Postroom not running?",
            Topic::Mail => "Was every mail accounted for?",
            Topic::Replies => "What was sent, and who approved or wrote it?",
            Topic::Agent => "What did the agent do?",
            Topic::Cases => "What happened to each case?",
        };
        Self { topic, question, tone, answer, rows: Vec::new(), rows_left_out: 0 }
    }

    /// `total` is the number of rows that there would be without a limit.
    fn with(self, rows: Vec<Row>, total: u64) -> Self {
        Self { rows_left_out: total.saturating_sub(rows.len() as u64), rows, ..self }
    }
}

/// Puts a row in its place, and drops the last one if there are too many.
fn keep<K: Ord, T>(rows: &mut BTreeMap<K, T>, key: K, row: T) {
    rows.insert(key, row);
    if rows.len() > MAX_ROWS {
        rows.pop_last();
    }
}

/// The first pass.
struct Gathering {
    incidents: Incidents,
    outages: Outages,
    mail: Mail,
    replies: Replies,
    runs: Runs,
    cases: Cases,
    shortlist: Shortlist,
}

impl Visitor for Gathering {
    fn entry(&mut self, bundle: &Member, entry: &Entry) {
        self.incidents.add(entry);
        self.outages.add(entry, bundle.format);
        self.mail.add(entry);
        self.replies.add(entry, bundle.format);
        self.runs.add(entry);
        self.cases.add(entry);
        self.shortlist.add(entry);
    }

    fn bundle(&mut self, summary: &Summary) {
        summary.standing.iter().for_each(|standing| self.incidents.take_over(standing));
    }
}

impl Period {
    /// Whatever does not verify is named in the first answer.
    pub fn of(mut series: Series, trusted: &Trusted, progress: Progress<'_>) -> Self {
        let mut gathering = Gathering {
            incidents: Incidents::default(),
            outages: Outages::default(),
            mail: Mail::default(),
            replies: Replies::default(),
            runs: Runs::default(),
            cases: Cases::default(),
            shortlist: Shortlist::of(MAX_STORIES),
        };
        let verdict = series.verify(trusted, None, &|done, all| progress(done, 2 * all), &mut gathering);
        let Gathering { incidents, outages, mail, replies, runs, mut cases, shortlist } = gathering;

        let stories_capped = shortlist.capped;
        let (mut narrators, mut told) = ([cases.narrator(), shortlist.narrator()], 0);
        for (done, member) in (series.sealed.len()..).zip(&series.sealed) {
            progress(done, 2 * series.sealed.len());
            // A ledger that cannot be read is among the verdict's problems already.
            let _ = ledger::entries(&member.dir, |entry| {
                if entry.n > told {
                    told = entry.n;
                    narrators.iter_mut().for_each(|narrator| narrator.add(entry));
                }
            });
        }
        let [of_cases, mut stories] = narrators.map(|narrator| narrator.finish());
        let (about_cases, cases) = cases.answer(of_cases);
        stories.retain(|story| story.case.as_ref().is_none_or(|its| cases.iter().all(|case| case.id != *its)));
        let answers = vec![
            completeness(&verdict),
            incidents.answer(&verdict.standing),
            outages.answer(),
            mail.answer(&verdict.standing),
            replies.answer(),
            runs.answer(),
            about_cases,
        ];
        let (bundles, outages, days) = (series.sealed, outages.into_list(), mail.days);
        Self { verdict, answers, cases, stories, stories_capped, bundles, outages, days }
    }

    /// The position, from 1, of the bundle that holds entry `n`.
    fn bundle_of(&self, n: u64) -> usize {
        self.bundles.partition_point(|bundle| bundle.start.n < n)
    }
}

fn completeness(verdict: &Verdict) -> Answer {
    let Some((begins, ends)) = verdict.begins.as_ref().zip(verdict.ends.as_ref()).filter(|_| verdict.valid) else {
        let answer = "No. These bundles do NOT verify as one series, so do not rely on the other answers.";
        return Answer::new(Topic::Completeness, Tone::Bad, answer.to_owned());
    };
    let whole = format!(
        "Yes, from entry {} to entry {}: {}, intact, with no gap, overlap or fork.",
        begins.entry,
        ends.entry,
        count(verdict.bundles, "sealed bundle")
    );
    match verdict.signer {
        Signer::Trusted => Answer::new(Topic::Completeness, Tone::Good, whole),
        _ => Answer::new(Topic::Completeness, Tone::Warn, whole + " But who signed them was not checked."),
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for answer in &self.answers {
            writeln!(f, "{}\n  {}", answer.question, answer.answer)?;
            if answer.topic == Topic::Completeness {
                self.verdict.problems.iter().try_for_each(|problem| writeln!(f, "  - {problem}"))?;
                self.verdict.particulars().iter().try_for_each(|(name, value)| writeln!(f, "  {name:<16} {value}"))?;
            }
            for Row { at, state, text, id, .. } in &answer.rows {
                let line = format!("{state}: {text}  {}", id.as_deref().unwrap_or_default());
                writeln!(f, "  {:<16} {}", wording::step_time(*at).to_string(), line.trim_end())?;
            }
            if answer.rows_left_out > 0 {
                writeln!(f, "  ({} more left out)", answer.rows_left_out)?;
            }
            writeln!(f)?;
        }
        for case in &self.cases {
            writeln!(f, "{}: {}  {}", case.title, case.state, case.id)?;
            for step in &case.steps {
                writeln!(f, "  {:<16} {}", wording::step_time(step.at).to_string(), step.text)?;
            }
            writeln!(f)?;
        }
        write!(f, "Times are UTC. With --html FILE you get this as a page, with the stories of the other messages.")
    }
}
