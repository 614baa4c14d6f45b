//! The targets that `tests/fuzz/run` fuzzes, and the seed of the property tests.
//!
//! A target covers parsers that this project wrote, with all that is done to their result before anything is stored.
//! One that needs a module's private items lies in that module's `fuzz.rs`. A target does no network I/O, and keeps
//! nothing from one input to the next.

// A panic is how a target reports a fault.
#![allow(clippy::unwrap_used, clippy::indexing_slicing)]

mod bundles;
pub(crate) mod mails;
mod meetings;
#[cfg(test)]
mod properties;
mod texts;

use std::path::Path;
use std::{fs, io};

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use crate::domain::id::ActionId;
use crate::domain::message::Message;
use crate::domain::person::Person;
use crate::mail::{self, reply};
use crate::meeting::answer::{self as meeting, Response};
use crate::meeting::calendar::Span;
use crate::meeting::hold::Relevance;
use crate::triage::{self, Context};
use crate::{config, connector};

pub struct Target {
    pub name: &'static str,
    /// The inputs that the fuzzer starts from. `check` accepts each.
    pub samples: fn() -> Vec<Vec<u8>>,
    /// The format's own words, separated by `|`, which the fuzzer puts into its inputs.
    pub words: &'static str,
    /// Asserts what must hold for any input, and says whether the parser accepted this one.
    pub check: fn(&[u8]) -> bool,
}

pub const TARGETS: &[Target] = &[
    mails::MIME,
    mails::HTML,
    mails::WINMAIL,
    mails::RTF,
    mails::SMIME,
    mails::MAIL_FILES,
    texts::NEW_TEXT,
    texts::OPINIONS,
    texts::CALCULATIONS,
    texts::BUTTONS_AND_TAGS,
    meetings::INVITATIONS,
    meetings::CALENDARS,
    meetings::TIMES_IN_WORDS,
    connector::fuzz::IMAP,
    connector::fuzz::CALDAV,
    connector::fuzz::GRAPH,
    connector::fuzz::UNIPILE,
    connector::fuzz::GITHUB,
    connector::fuzz::SLACK,
    connector::fuzz::TELEGRAM_AND_EVENTS,
    connector::fuzz::LLM,
    config::fuzz::CONFIGURATIONS,
    config::fuzz::SETTINGS,
    config::fuzz::VARIABLES,
    bundles::BUNDLES,
];

/// In every dictionary: the edges of numbers, dates and encodings.
const EDGES: &str = "-1|366|9999|65536|262143|2147483647|4294967295|4294967296|99999999999|9223372036854775807|\
    -9223372036854775808|18446744073709551615|00000101|99991231|20270328|235960|1e999|0000-01-01|9999-12-31|\
    +262142-12-31|-262143-01-01|\r\n|\r\n |é|茶|😀|İ|ß|\u{a0}|\u{202e}|\u{feff}|\u{1b}";
pub(crate) const JSON_WORDS: &str = "null|true|false|[]|{}|{\"a\":|\\u0000|\\ud800|\\n|\\r|\\\"";

impl Target {
    /// Writes `seeds` and `dictionary` into `dir`, as libFuzzer reads them.
    pub fn write_seeds(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir_all(dir.join("seeds"))?;
        for (number, sample) in (self.samples)().iter().enumerate() {
            fs::write(dir.join("seeds").join(number.to_string()), sample)?;
        }
        let mut dictionary = String::new();
        for word in self.words.split('|').chain(EDGES.split('|')) {
            dictionary.push('"');
            dictionary.extend(word.bytes().map(|byte| format!("\\x{byte:02x}")));
            dictionary.push_str("\"\n");
        }
        fs::write(dir.join("dictionary"), dictionary)
    }
}

pub(crate) fn bytes(samples: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Vec<Vec<u8>> {
    samples.into_iter().map(Into::into).collect()
}

pub(crate) fn json_bytes(samples: &[Value]) -> Vec<Vec<u8>> {
    bytes(samples.iter().map(Value::to_string))
}

/// 1804150800 in Unix time.
pub(crate) fn now() -> DateTime<Utc> {
    "2027-03-04T09:00:00Z".parse().unwrap()
}

pub(crate) fn next_month() -> Span {
    Span { start: now(), end: now() + TimeDelta::days(30) }
}

/// Triages it, and drafts the reply if there is one. Says whether there is.
pub(crate) fn handle(message: &Message) -> bool {
    handle_in(message, &Context::plain(&Person::sample()))
}

pub(crate) fn handle_in(message: &Message, context: &Context) -> bool {
    assert!(!message.subject.contains(char::is_control), "the subject could forge a header or drive a terminal");
    let mut verdict = triage::classify(message, context);
    assert!((0.0..=1.0).contains(&verdict.confidence));
    assert!(verdict.order_ids.iter().all(|id| !id.is_empty() && !id.contains(char::is_control)));
    let Some(asked) = meeting::read(message, &mut verdict, context.owner, now()) else { return false };
    assert!(asked.request.window(now()).is_none_or(|window| window.start <= window.end));
    let outcome = asked.answer(&Ok(Vec::new()), &Relevance::Current(Default::default()), context.owner, now());
    let Some(Response::Draft(answer)) = outcome.response else { return false };
    let Ok(draft) = reply::compose(&answer, &ActionId::derive(&["1"]), now()) else { return false };
    assert_eq!(draft.envelope().to().len(), 1, "the stranger's text has added a recipient");
    mail::parse(&draft.formatted()).unwrap();
    true
}

/// For proptest: the same cases on every run, unless `POSTROOM_TEST_SEED` asks for others.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};

    let seed = std::env::var("POSTROOM_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_target_accepts_its_samples() {
        let mut refused = Vec::new();
        for target in TARGETS {
            let samples = (target.samples)();
            assert!(!samples.is_empty(), "{} has no samples", target.name);
            let wrong = samples.iter().filter(|sample| !(target.check)(sample));
            refused.extend(wrong.map(|sample| format!("{}: {}", target.name, sample.escape_ascii())));
        }
        assert!(refused.is_empty(), "{refused:#?}");
    }

    /// libFuzzer refuses a dictionary with an empty word, and passes over a longer one.
    #[test]
    fn each_word_fits_a_dictionary() {
        for word in TARGETS.iter().map(|target| target.words).chain([EDGES]).flat_map(|words| words.split('|')) {
            assert!((1..=64).contains(&word.len()), "{word:?}");
        }
    }
}
