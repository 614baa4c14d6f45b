//! Dates and times in figures, which all languages share.

use super::piece::{Clock, Day, Dial, Piece, Read, eat};

const STREETS: &str = "street|st|road|rd|avenue|ave|lane|square|boulevard|blvd|drive|place|plaza";
/// Any other word that ends in "s" is taken for what a number counts, as in "talk about 3 things".
const NO_PLURALS: &str = "works|suits|sounds|seems|fits|looks|is|as|was|has|this|its|lets|thats|thanks|pls|perhaps|unless|onwards|tues|weds|thurs";

pub fn read(text: &str) -> Read<'_> {
    date(text).map(|(day, rest)| (vec![Piece::Day(day)], rest)).or_else(|| time(text))
}

/// A number of up to four digits, how many it has, and the text after it.
pub fn digits(text: &str) -> Option<(u32, usize, &str)> {
    let count = text.bytes().take(5).take_while(u8::is_ascii_digit).count();
    let (digits, rest) = text.split_at_checked(count).filter(|_| count <= 4)?;
    Some((digits.parse().ok()?, count, rest))
}

fn date(text: &str) -> Option<(Day, &str)> {
    let (one, width, rest) = digits(text)?;
    let separator = rest.chars().next().filter(|separator| matches!(separator, '-' | '/' | '.'))?;
    let (other, _, rest) = digits(rest.strip_prefix(separator)?)?;
    match (width, separator, rest.strip_prefix(separator).and_then(digits)) {
        (4, _, Some((day, ..=2, rest))) => {
            Some((Day::Date { year: Some(one), month: Some(other), day }, rest.strip_prefix('T').unwrap_or(rest)))
        }
        (..=2, '.', Some((year, 4, rest))) => {
            Some((Day::Date { year: Some(year), month: Some(other), day: one }, rest))
        }
        (..=2, _, Some((year, 4, rest))) => Some((Day::Either { year: Some(year), one, other }, rest)),
        (..=2, '/', Some((year, 2, rest))) => Some((Day::Either { year: Some(2000 + year), one, other }, rest)),
        (..=2, '/', None) if other <= 31 => Some((Day::Either { year: None, one, other }, rest)),
        _ => None,
    }
}

fn time(text: &str) -> Read<'_> {
    let (number, width, rest) = digits(text)?;
    let minutes = |separator| rest.strip_prefix(separator).and_then(digits).filter(|(_, width, _)| *width == 2);
    let (hour, minute, rest, sure) = match (width, minutes(':'), minutes('.')) {
        (..=2, Some((minute, _, rest)), _) => (number, minute, rest.strip_prefix(":00").unwrap_or(rest), true),
        (..=2, _, Some((minute, _, rest))) => (number, minute, rest, false),
        (..=2, ..) => (number, 0, rest, false),
        _ if number % 5 == 0 => (number / 100, number % 100, rest, false),
        _ => return None,
    };
    let dial = if text.starts_with('0') { Dial::Padded } else { Dial::Unsaid };
    let (piece, rest) = finish(Clock { hour, minute, dial }, rest, sure)?;
    let runs_on = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphanumeric());
    let is_more = runs_on(rest) || rest.strip_prefix([':', '.']).and_then(digits).is_some();
    (matches!(piece, Piece::Clock(_)) || !is_more).then(|| (vec![piece], rest))
}

/// Takes what may follow the hour and minute. Without it they are `sure` to be a time, or only a number.
pub fn finish(clock: Clock, rest: &str, sure: bool) -> Option<(Piece, &str)> {
    if clock.hour > 23 || clock.minute > 59 {
        return None;
    }
    let (sure, rest) = eat(rest, "oclock|o clock|-ish|ish|hrs").map_or((sure, rest), |rest| (true, rest));
    for (suffixes, dial) in [("a.m.|a.m|am", Dial::Am), ("p.m.|p.m|pm|noon", Dial::Pm)] {
        if let Some(rest) = eat(rest, suffixes) {
            return Some((Piece::Clock(Clock { dial, ..clock }), rest));
        }
    }
    let mut words = rest.split(' ').skip(1).take(3).take_while(|word| word.starts_with(char::is_uppercase));
    let next = rest.trim_start().split(|c: char| !c.is_ascii_lowercase()).next().unwrap_or_default();
    let counts = next == "people" || (next.ends_with('s') && eat(next, NO_PLURALS).is_none());
    let piece = match sure {
        true => Piece::Clock(clock),
        false if counts || words.any(|word| eat(word, STREETS).is_some()) => Piece::Word,
        false => Piece::Number(clock),
    };
    Some((piece, rest))
}
