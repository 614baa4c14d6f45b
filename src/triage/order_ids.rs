//! Order ids, in the forms that shops use.

use std::sync::LazyLock;

use regex::Regex;

pub const MAX_ORDER_IDS: usize = 10;
const MAX_ID_BYTES: usize = 40;
const MIN_DIGITS: usize = 3;

/// A word that announces an id, or an id that announces itself.
static CUE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x)
        (?-u:\b) (?P<bare> (?i-u:ord(?:er)?) [-_]? [0-9]{3} | (?i-u:ord(?:er)?) - [A-Z]+ -? [0-9] | [0-9D][0-9]{2}-[0-9]{7}-[0-9]{7} )
        | (?: (?-u:\b) (?i-u: orders? | purchase | booking | reservation ) (?-u:\b) | 订单 | 訂單 | 定单 )
          (?: [\s:：\#＃№.,，(（\[【*=“\x22-] | 编号 | 編號 | 号码 | 號碼 | [号號是为為]
            | (?i-u: numbers? | num | no | nr | ids? | reference | ref | confirmation | code | is | was | are ) ){0,12}",
    )
});

/// What stands between the ids of a list.
static AND: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:\s*(?:[,，、&/和与及]|and|or)){1,2}\s*[#＃]?"));

/// Dates, times, telephone numbers and amounts.
static NOT_AN_ID: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?xi)^(?:
          (?: (?:19|20)[0-9]{2}-[0-9]{1,2}-[0-9]{1,2} | [0-9]{1,2}-(?:[0-9]{1,2}|[a-z]{3})-(?:[0-9]{2}|[0-9]{4})
            | (?:1-)?[0-9]{3}-[0-9]{3,4}-[0-9]{4} ) (?: $ | [^0-9a-z-] )
        | [0-9]+ (?: [./:][0-9] | ,[0-9]{2,3}(?:$|[^0-9]) | \s?[%€元块年件个]
            | \s? (?: usd|eur|gbp|rmb|dollars?|euros?|pounds?|units|items|pieces|pcs|days|hours|minutes|[ap]m|ml|kg|gb )
              (?-u:\b) ) )",
    )
});

#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests use each")]
fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// The distinct ids in `texts`, in the order of their first mention.
pub fn find(texts: &[&str]) -> Vec<String> {
    let mut ids: Vec<String> = Vec::new();
    for text in texts {
        for cue in CUE.captures_iter(text) {
            let start = cue.name("bare").map_or(cue.get_match().end(), |bare| bare.start());
            let mut rest = text.get(start..).unwrap_or_default();
            // Without a sign such as "#", three digits are more often a quantity.
            let shortest = if cue.get_match().as_str().contains(['#', '号']) { MIN_DIGITS } else { MIN_DIGITS + 1 };
            let mut first = None;
            while let Some(id) = leading_id(rest).filter(|id| id.len() >= shortest) {
                // In a list only a like-shaped id counts, or "order 48213, 07700900123" would give a telephone number.
                if first.get_or_insert(id).len().abs_diff(id.len()) > 1 {
                    break;
                }
                if !ids.iter().any(|known| known.eq_ignore_ascii_case(id)) {
                    ids.push(id.to_owned());
                }
                if ids.len() == MAX_ORDER_IDS {
                    return ids;
                }
                let after = rest.get(id.len()..).unwrap_or_default();
                rest = AND.find(after).and_then(|and| after.get(and.end()..)).unwrap_or_default();
            }
        }
    }
    ids
}

pub(super) fn leading_id(text: &str) -> Option<&str> {
    let length =
        text.bytes().take(MAX_ID_BYTES + 1).take_while(|b| b.is_ascii_alphanumeric() || b"-_".contains(b)).count();
    let id = text.get(..length)?.trim_end_matches(['-', '_']);
    let digits = id.bytes().filter(u8::is_ascii_digit).count();
    // A booking code such as "KX7PQM" has few digits, but is in capitals.
    let code = digits > 0 && id.len() >= 6 && !id.bytes().any(|byte| byte.is_ascii_lowercase());
    (length <= MAX_ID_BYTES && (digits >= MIN_DIGITS || code) && !NOT_AN_ID.is_match(text)).then_some(id)
}
