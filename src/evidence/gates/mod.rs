//! The gates of an acceptance run, judged from its ledger by the writer and the verifier alike.
//!
//! The rules are this release's own copy of `protocol/acceptance.json`. A bundle's copy is only compared with it.

mod trial;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::bytes::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::trial::Trial;
use super::entry::Ending;
use super::folder::{self, LEDGER, PROTOCOL};
use super::receipt::Receipt;

pub const PROTOCOL_TEXT: &str = include_str!("../../../protocol/acceptance.json");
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

#[derive(Deserialize)]
struct Rules {
    gates: Vec<Rule>,
    calls: PinnedCalls,
}

#[derive(Deserialize)]
struct Rule {
    id: GateId,
    title: String,
}

/// The calls that count for each step.
#[derive(Deserialize)]
struct PinnedCalls {
    send: Routes,
    read: Routes,
    draft: Routes,
    archive: Routes,
}

/// Each is a service, a space and a route.
#[derive(Deserialize)]
struct Routes(Vec<String>);

impl Routes {
    fn has(&self, receipt: &Receipt) -> bool {
        self.0.iter().any(|pinned| pinned.split_once(' ') == Some((receipt.service.as_str(), receipt.route.as_str())))
    }
}

#[expect(clippy::expect_used, reason = "the text is a constant, and the tests read it")]
static RULES: LazyLock<Rules> =
    LazyLock::new(|| serde_json::from_str::<Protocol<Rules>>(PROTOCOL_TEXT).expect("a valid protocol").rules);

/// An address, a URL, an IP address or a host. A route such as `chat.postMessage` has dots too, hence the endings.
#[expect(clippy::expect_used, reason = "the pattern is a constant, and the tests use it")]
static REVEALING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xi-u) \w @ \w | :// | \b localhost \b | \b [0-9]{1,3} (?: \.[0-9]{1,3} ){3} \b | :: [0-9a-f]
        | \w \. (?: [a-z]{2} | com | org | net | edu | gov | info | biz | dev | app | cloud | email | local | lan
            | internal | example | invalid ) \b";
    Regex::new(pattern).expect("a valid pattern")
});

/// The verifier's checks on what the typed entries cannot show: the bundle's rules, and fields unknown to this release.
pub(super) fn audit(dir: &Path, gates: &[Gate]) -> Result<()> {
    let rules = |text: &[u8]| folder::parse::<Protocol<Value>>(PROTOCOL, text).map(|protocol| protocol.rules);
    let same = rules(&folder::read(dir, PROTOCOL)?)? == rules(PROTOCOL_TEXT.as_bytes())?;
    ensure!(same, "the rules in {PROTOCOL} are not those by which this release judges an acceptance run");
    if gates.iter().any(|gate| gate.id == GateId::Redacted && gate.held) {
        // The replay has already bounded the length of each line.
        for line in BufReader::new(folder::open(dir, LEDGER)?).split(b'\n') {
            ensure!(!REVEALING.is_match(&line?), "{LEDGER} holds something shaped like an address, a URL or a host");
        }
    }
    Ok(())
}
