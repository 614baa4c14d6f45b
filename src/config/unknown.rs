//! What to say of a word or a name that means nothing here: the nearest valid one, and then the others.

use crate::domain::text::one_line;

const MAX_SHOWN_CHARS: usize = 64;
/// A longer list would hide the nearest.
const MAX_LISTED: usize = 16;

/// The one of `valid` that `given` most resembles.
pub fn nearest<'v>(given: &str, valid: impl IntoIterator<Item = &'v str>) -> Option<&'v str> {
    let given = one_line(given, MAX_SHOWN_CHARS).to_lowercase();
    let likeness = |valid: &str| strsim::jaro_winkler(&given, &valid.to_lowercase());
    valid.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}

/// For a keyword, such as a kind or a label.
pub fn value(given: &str, valid: &[&str]) -> String {
    let all = format!("the values are `{}`", valid.join("`, `"));
    format!("unknown value `{}`; {}", one_line(given, MAX_SHOWN_CHARS), advice(given, valid, &all))
}

/// For something that the operator has named. `what` is its noun, such as `channel`.
pub fn name(what: &str, given: &str, valid: &[&str]) -> String {
    let all = format!("there are: {}", valid.join(", "));
    format!("no {what} is named `{}`; {}", one_line(given, MAX_SHOWN_CHARS), advice(given, valid, &all))
}

/// Refuses the first of `given` that is not `valid`.
pub fn check<S: AsRef<str>>(what: &str, given: impl IntoIterator<Item = S>, valid: &[&str]) -> Result<(), String> {
    let stray = given.into_iter().find(|given| !valid.contains(&given.as_ref()));
    stray.map_or(Ok(()), |stray| Err(name(what, stray.as_ref(), valid)))
}

fn advice(given: &str, valid: &[&str], all: &str) -> String {
    match (nearest(given, valid.iter().copied()), valid.len()) {
        (None, _) => "none is configured".into(),
        (Some(nearest), 2..=MAX_LISTED) => format!("the nearest is `{nearest}` ({all})"),
        (Some(nearest), _) => format!("the nearest is `{nearest}`"),
    }
}
