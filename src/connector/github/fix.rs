//! Telling the description of a fix from a complaint. Pure.
//!
//! Both speak of what went wrong, often in the same words. The first also says what its author changed.

use std::sync::LazyLock;

use regex::Regex;

/// Triage reads no further either.
const READ_BYTES: usize = 16 << 10;

/// A line or a sentence that begins as a commit message does. The next word tells a demand: "fix it", "refund my".
const OPENS_WITH_A_CHANGE: &str = r"(?imx) (?: ^ | [.!?] \s ) [\s\-*\#>\[]* (?: (?:this|it|also) \s+ )?
    (?: (?:hot|bug)?fix(?:e[sd])? | (?:close|resolve|handle|remove|ensure|update|improve|refactor|retrie|validate)[sd]?
      | (?:prevent|avoid|add|correct|guard|implement|revert|address|patch)(?:s|es|ed)? | stops | makes | feat | chore
      | behebt | behoben | corrige | soluciona | arregla )
    \b [\s:(\]]* (?P<next> \w* )";
const DEMANDS: [&str; 9] = ["it", "this", "that", "my", "our", "your", "me", "now", "asap"];
/// These show that the opening word was a noun: "Address is wrong", "Update: I am still waiting".
const AFTER_A_NOUN: [&str; 8] = ["i", "we", "you", "is", "was", "has", "still", "nobody"];

const NAMES_THE_CHANGE: &str = r"(?ix) \b (?: this \s+ (?: patch | commit | fix )
      | this \s+ (?: pr | pull \s request ) \s+ (?: will | should | \w{3,}s )
      | (?: this | my | the ) \s+ (?: change | patch | fix | pr ) \s+ (?: fixes | adds | prevents | stops | makes | is \s to )
      | (?: i | we ) (?: ['’]ve | \s have )? \s+ (?: fixed | patched | pushed | implemented | refactored )
      | (?: should | will ) \s fix \s the | root \s cause | regression \s test ) \b
    | (?m: ^ \W* (?: 修复 | 修正 ) ) | 修复了 | 已修复 | (?: 本 | 此 | 这个 ) \s* (?: PR | 提交 | 补丁 )";

const SPEAKS_AS_A_CUSTOMER: &str = r"(?ix) \b (?:
      (?: my | our ) \s+ (?: order | card | account | money | payment | invoice | subscription | parcel | package | refund )
      | (?: charged | billed | refund ) \s+ (?: me | us )
      | (?: i | we ) \s+ (?: was | were | got | have \s been ) \s+ (?: charged | billed )
      | (?: i | we ) \s+ (?: want | demand | need | expect ) \s+ (?: \w+ \s+ ){0,2} (?: refund | money ) ) \b
    | 我的订单 | 我要退款 | 给我退";

static PATTERNS: LazyLock<Option<[Regex; 3]>> = LazyLock::new(|| {
    let [opens, names, customer] = [OPENS_WITH_A_CHANGE, NAMES_THE_CHANGE, SPEAKS_AS_A_CUSTOMER].map(Regex::new);
    Some([opens.ok()?, names.ok()?, customer.ok()?])
});

/// A pull request's description has a `title`, and a comment has none.
pub fn is_described(title: Option<&str>, text: &str) -> bool {
    let Some([opens, names, customer]) = &*PATTERNS else { return false };
    let text = crate::domain::text::cut(text, READ_BYTES);
    let openings = |text: &str| {
        let found = opens.captures_iter(text).filter_map(|found| Some((found.get(0)?, found.name("next")?)));
        found.map(|(whole, next)| (whole.as_str().to_lowercase(), next.as_str().to_lowercase())).collect::<Vec<_>>()
    };
    // "This fixes it" reports what "Fix it" demands.
    let reports_a_change =
        |text: &str| names.is_match(text) || openings(text).iter().any(|(whole, _)| whole.contains("fixes"));
    let is_no_change = |next: &str| DEMANDS.contains(&next) || AFTER_A_NOUN.contains(&next);
    let tells_of_a_change =
        |text: &str| reports_a_change(text) || openings(text).iter().any(|(_, next)| !is_no_change(next));
    match (title, customer.is_match(text)) {
        // A customer can have found the fault, and mended it too.
        (Some(_), true) => reports_a_change(text),
        (None, true) => false,
        (_, false) => tells_of_a_change(text) || title.is_some_and(tells_of_a_change),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fix_is_told_from_a_complaint_in_the_same_words() {
        for (title, text, is_fix) in [
            (Some("Billing"), "Fixes the double charge on order 48213. Customers were furious.", true),
            (Some("fix(billing): charged twice"), "The refund never arrived, which is unacceptable.", true),
            (Some("Billing"), "I was charged twice for my order. This fixes it.", true),
            (Some("Billing"), "## Summary\n- Prevents a second charge when the payment times out", true),
            (Some("重复扣款"), "修复了订单重复扣款的问题", true),
            (None, "I pushed a fix for the broken refunds.", true),
            (Some("Fix totals"), "My order 48213 arrived broken. I want a refund.", false),
            (Some("Charged twice"), "This is unacceptable. Fix it now!", false),
            (Some("Charged twice"), "Update: I still have no refund.", false),
            (Some("Parcel"), "Address was right, but the parcel never came.", false),
            (Some("Billing"), "You charged me twice. I am opening this PR because support is silent.", false),
            (Some("Billing"), "You charged me twice for my order. Fix the billing.", false),
            (Some("Parcel"), "My parcel never came.\nAddress: 12 Main Street", false),
            (Some("Billing"), "I was charged twice, so this PR removes the retry.", true),
            (None, "Fix the billing. You charged me twice.", false),
            (None, "Order 48213 is still broken, and nobody has fixed anything.", false),
        ] {
            assert_eq!(is_described(title, text), is_fix, "{text}");
        }
    }
}
