//! The gates of an acceptance run, judged from its ledger by the writer and the verifier alike.
//!
//! The rules are this release's own copies of `protocol/acceptance.json` and its earlier versions. A bundle's copy only
//! chooses among them.

mod trial;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::trial::Trial;
use super::entry::Ending;
use super::folder::{self, LEDGER, PROTOCOL};
use super::receipt::Receipt;

pub const PROTOCOL_TEXT: &str = include_str!("../../../protocol/acceptance.json");
/// Every version of the rules that a release has had. None is ever changed or removed.
const RELEASED: [&str; 2] = [
    include_str!("../../../protocol/earlier/acceptance-1.json"),
    include_str!("../../../protocol/earlier/acceptance-2.json"),
];

/// A meeting, a complaint and a promotion.
pub const MAILS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GateId {
    MailsRoundTrip,
    FifoOrder,
    Classified,
    MeetingDrafted,
    ComplaintEscalated,
    PromotionArchived,
    CallsSucceeded,
    Redacted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gate {
    pub id: GateId,
    pub held: bool,
    // Words stay out of the summary, so that better words cannot void an old bundle.
    #[serde(skip)]
    pub title: &'static str,
    /// What a false gate lacks.
    #[serde(skip)]
    pub fault: Option<&'static str>,
}

impl Gate {
    /// The gate's title and, if it is false, why.
    pub fn sentence(&self) -> String {
        self.fault.map_or_else(|| format!("{}.", self.title), |fault| format!("{}. Not so: {fault}.", self.title))
    }

    pub fn word(&self) -> &'static str {
        if self.held { "held" } else { "false" }
    }
}

/// What a summary says of an acceptance run beside its gates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Campaign {
    /// With none, the notification went to standard error.
    pub channels: usize,
    #[serde(deserialize_with = "Option::deserialize")]
    pub ending: Option<Ending>,
}

#[derive(Deserialize)]
struct Protocol<T> {
    rules: T,
}

/// One version of the rules. The default is the present one.
#[derive(Debug, Clone, Copy)]
pub struct Rules(&'static Version);

impl Default for Rules {
    fn default() -> Self {
        Self(&PRESENT)
    }
}

impl Rules {
    /// Those that the acceptance bundle in `dir` was written under.
    pub(super) fn of(dir: &Path) -> Result<Self> {
        let theirs = folder::parse::<Protocol<Value>>(PROTOCOL, &folder::read(dir, PROTOCOL)?)?.rules;
        let known = EARLIER.iter().chain([&*PRESENT]).find(|version| version.text == theirs);
        known.map(Self).with_context(|| {
            format!("the rules in {PROTOCOL} are no version that this release knows; a later release may know them")
        })
    }
}

#[derive(Debug, Deserialize)]
struct Version {
    gates: Vec<Rule>,
    calls: PinnedCalls,
    /// All of the rules, with their words.
    #[serde(skip)]
    text: Value,
}

impl Version {
    #[expect(clippy::expect_used, reason = "the texts are constants, and the tests read them")]
    fn parse(protocol: &str) -> Self {
        let text = serde_json::from_str::<Protocol<Value>>(protocol).expect("a protocol").rules;
        let version = Self::deserialize(&text).expect("valid rules");
        Self { text, ..version }
    }
}

#[derive(Debug, Deserialize)]
struct Rule {
    id: GateId,
    title: String,
}

/// The calls that count for each step.
#[derive(Debug, Deserialize)]
struct PinnedCalls {
    send: Routes,
    read: Routes,
    draft: Routes,
    archive: Routes,
}

/// Each is a service, a space and a route.
#[derive(Debug, Deserialize)]
struct Routes(Vec<String>);

impl Routes {
    fn has(&self, receipt: &Receipt) -> bool {
        self.0.iter().any(|pinned| pinned.split_once(' ') == Some((receipt.service.as_str(), receipt.route.as_str())))
    }
}

static PRESENT: LazyLock<Version> = LazyLock::new(|| Version::parse(PROTOCOL_TEXT));
static EARLIER: LazyLock<[Version; RELEASED.len()]> = LazyLock::new(|| RELEASED.map(Version::parse));

/// An address, a URL, an IP address or a host. A route such as `chat.postMessage` has dots too, hence the endings.
#[expect(clippy::expect_used, reason = "the pattern is a constant, and the tests use it")]
static REVEALING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xi-u) \w @ \w | :// | \b localhost \b | \b [0-9]{1,3} (?: \.[0-9]{1,3} ){3} \b | :: [0-9a-f]
        | \w \. (?: [a-z]{2} | com | org | net | edu | gov | info | biz | dev | app | cloud | email | local | lan
            | internal | example | invalid ) \b";
    Regex::new(pattern).expect("a valid pattern")
});

/// The verifier's check on what the typed entries cannot show: fields unknown to this release.
pub(super) fn audit(dir: &Path, gates: &[Gate]) -> Result<()> {
    if gates.iter().any(|gate| gate.id == GateId::Redacted && gate.held) {
        // The replay has already bounded the length of each line.
        for line in BufReader::new(folder::open(dir, LEDGER)?).split(b'\n') {
            ensure!(!REVEALING.is_match(&line?), "{LEDGER} holds something shaped like an address, a URL or a host");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_that_differ_have_different_versions() {
        for released in EARLIER.iter().filter(|released| released.text["version"] == PRESENT.text["version"]) {
            assert_eq!(released.text, PRESENT.text, "raise `version` in protocol/acceptance.json");
        }
    }
}
