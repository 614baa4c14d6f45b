//! Time zones as people write them.

use chrono_tz::{America, Asia, Australia, Europe, Pacific, Tz};

use super::figures::digits;
use super::piece::{Piece, Read, eat, is_capital, skip};
use crate::meeting::calendar::places::{PLACES, cities};
use crate::meeting::calendar::zone::by_place;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    /// One of these. Several share a name such as CST.
    Among(&'static [Tz]),
    /// Seconds east of UTC.
    Offset(i32),
    /// "my time"
    Senders,
    /// "your time"
    Owners,
    Unknown,
}

/// People write PST and CET all year, and mean the clock on the wall.
const ABBREVIATIONS: &[(&str, &[Tz])] = &[
    ("PST|PDT|PT", &[America::Los_Angeles]),
    ("EST|EDT|ET", &[America::New_York]),
    ("CDT|CT", &[America::Chicago]),
    ("CST", &[America::Chicago, Asia::Shanghai]),
    ("MDT|MT", &[America::Denver]),
    ("MST", &[America::Denver, America::Phoenix]),
    ("CET|CEST|MEZ|MESZ", &[Europe::Berlin]),
    ("EET|EEST", &[Europe::Athens]),
    ("BST", &[Europe::London]),
    ("MSK", &[Europe::Moscow]),
    ("IST", &[Asia::Kolkata, Asia::Jerusalem, Europe::Dublin]),
    ("SGT", &[Asia::Singapore]),
    ("HKT", &[Asia::Hong_Kong]),
    ("JST", &[Asia::Tokyo]),
    ("KST", &[Asia::Seoul]),
    ("AEDT|AET", &[Australia::Sydney]),
    ("AEST", &[Australia::Sydney, Australia::Brisbane]),
    ("NZST|NZDT|NZT", &[Pacific::Auckland]),
];

/// Abbreviations of other zones. Each is unlike any word, so it counts wherever it stands.
const OTHER_ABBREVIATIONS: &str =
    "WAT|SAST|BRT|CLT|ADT|NDT|NST|AKST|AKDT|HST|PKT|WIB|PHT|MYT|TRT|AWST|ACST|ACDT|IRST|NPT";

const TIME: &str =
    "standard time|daylight time|summer time|time zone|timezone|time|时间|時間|標準時|ortszeit|zeit|tijd";
/// As `TIME`, less the words that follow a time for other reasons, as in "Hast du um 3 etwas Zeit?".
const TIME_OF_ANY_PLACE: &str = "standard time|daylight time|summer time|time zone|timezone|time|时间|時間";
/// These stand before the place.
const TIME_OF: &str = "heure de|heure du|heure|hora del|hora de|hora do|hora|horario del|horario de|horario do|horario|\
    ora del|ora di|ora|orario di";
const LOCAL: &str = "local time|ortszeit|heure locale|hora local|horario local|ora locale|lokale tijd|現地時間";
const SENDERS: &str = "my time|our time|meiner zeit|unserer zeit|mon heure|mi hora|meu horario|mijn tijd|onze tijd";
const OWNERS: &str =
    "your time|ihrer zeit|deiner zeit|eurer zeit|votre heure|ton heure|tu hora|su hora|seu horario|jouw tijd|uw tijd";
const NO_PLACES: &str = "next|this|that|same|start|lunch|dinner|a|good|if|is|as|what|your|my|the|any|which|one|some|first|last|long|no|end|meeting|free|full|part|lead|delivery|face|real|response|another";
const UNPLACED: &str = "美国|美國|欧洲|歐洲|澳洲|澳大利亚|加拿大|当地|當地|本地";

/// In other languages than English, "et", "est", "cet" and "ist" are words, so an abbreviation needs its capitals.
pub fn known(text: &str, previous: Piece, is_english: bool) -> Read<'_> {
    let after_time = previous.is_time();
    // Not as in "Thank you for your time".
    let personal = |words| {
        let aside = || eat(eat(text, "(|thats|that is").or((previous == Piece::Comma).then_some(text))?, words);
        eat(text, words).filter(|_| after_time).or_else(|| aside().filter(|rest| ends_phrase(rest)))
    };
    let (zone, rest) = offset(text, previous)
        .or_else(|| abbreviation(text, after_time, is_english))
        .or_else(|| place(text, after_time))
        .or_else(|| place_behind(text).filter(|_| !is_english))
        .or_else(|| Some((Zone::Unknown, eat(text, LOCAL).or_else(|| eat(eat(text, UNPLACED)?, TIME))?)))
        .or_else(|| Some((Zone::Senders, personal(SENDERS)?)))
        .or_else(|| Some((Zone::Owners, personal(OWNERS)?)))?;
    Some((vec![Piece::Zone(zone)], rest))
}

/// What looks like a zone, such as "XYZT" or "Lunar time". Away from a time it must look more so, and counts only if
/// its sentence has one.
pub fn unknown(text: &str, previous: Piece) -> Read<'_> {
    if text.strip_prefix('(').is_some_and(|inside| known(inside, previous, false).is_some()) {
        return None;
    }
    let (word, rest) = split_word(skip(text, "("));
    let is_capitals = word == word.to_ascii_uppercase();
    let is_abbreviation = (2..=5).contains(&word.len()) && word.ends_with('T') && is_capitals;
    let is_listed = is_capitals && eat(word, OTHER_ABBREVIATIONS).is_some();
    let timed = eat(rest, TIME_OF_ANY_PLACE)
        .or_else(|| eat(split_word(rest).1, TIME_OF_ANY_PLACE).filter(|_| is_capital(rest)))
        .or_else(|| {
            eat(rest, "zeit|tijd").filter(|_| is_capital(word) && (word.ends_with("er") || word.ends_with("se")))
        });
    if matches!(previous, Piece::Clock(_) | Piece::Number(_) | Piece::Day(_) | Piece::Part(_)) {
        let is_named = is_capital(word) || (!word.is_empty() && eat(word, NO_PLACES).is_none());
        let is_path = is_capital(word) && rest.strip_prefix('/').is_some_and(is_capital);
        // In "Date: Thursday, Start Time: 9" it heads a field.
        let timed = timed.filter(|rest| is_named && !rest.starts_with(':'));
        let rest = timed.or((is_abbreviation || is_listed || is_path).then_some(rest))?;
        return Some((vec![Piece::Zone(Zone::Unknown)], rest));
    }
    let is_aside = is_abbreviation && word.len() > 2 && text.starts_with('(') && rest.starts_with(')');
    let is_named = is_capital(word) && eat(word, NO_PLACES).is_none();
    let timed =
        timed.filter(|rest| is_named && !rest.starts_with(':') && (previous != Piece::Stop || ends_phrase(rest)));
    let known = ABBREVIATIONS.iter().find(|(names, _)| is_capitals && eat(word, names).is_some());
    match known {
        // CT and MT are states too.
        Some((_, zones)) if matches!(word, "PT" | "ET") || text.starts_with('(') => {
            Some((vec![Piece::LooseZone(Zone::Among(zones))], rest))
        }
        _ => Some((vec![Piece::LooseZone(Zone::Unknown)], timed.or((is_listed || is_aside).then_some(rest))?)),
    }
}

fn ends_phrase(rest: &str) -> bool {
    !rest.trim_start().starts_with(char::is_alphanumeric)
}

/// A line with its zone label replaced by a name that reads as one piece. Outlook writes "(UTC+01:00) Amsterdam,
/// Berlin" all year, so its offset alone is wrong in summer. Zoom ends the line with a bare city.
pub fn without_label(line: &str) -> Option<String> {
    let name = |label: &str| by_place(label).map(|zone| if zone == Tz::UTC { "UTC" } else { zone.name() });
    if let Some(at) = line.find("(UTC").or(line.find("(GMT")) {
        let (before, label) = line.split_at(at);
        let places = label.split_once(')')?.1.trim_start();
        let length = label.len() - places.len() + places.find(['.', '?', '!']).unwrap_or(places.len());
        let (label, after) = label.split_at(length);
        let is_list = is_capital(places)
            && places.split_once(',').is_some_and(|(first, rest)| first.split(' ').all(is_capital) && is_capital(rest));
        return Some(format!("{before} {}{after}", name(label).or(is_list.then_some("local time"))?));
    }
    let words = line.trim_end_matches(['.', '?', '!', ' ']);
    let (before, after) = words.split_at(words.rfind(|c: char| c.is_ascii_digit())? + 1);
    let marked = eat(after, "a.m.|p.m.|am|pm|uhr");
    let has_minutes = before
        .rsplit(|c: char| !c.is_ascii_digit())
        .next()
        .is_some_and(|minutes| before.ends_with(&format!(":{minutes}")));
    let label = marked.or(has_minutes.then_some(after)).filter(|label| label.starts_with(' ') && is_capital(label))?;
    let is_field =
        marked.is_some() && eat(line, "time:").is_some() && label.contains(char::is_lowercase) && before.contains(',');
    let zone = name(label).filter(|_| label.contains(char::is_lowercase)).or(is_field.then_some("local time"))?;
    Some(format!("{} {zone}{}", words.strip_suffix(label)?, line.strip_prefix(words)?))
}

fn split_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.bytes().take(32).take_while(u8::is_ascii_alphabetic).count())
}

/// UTC, GMT+8, UTC-05:00, and the +01:00 or Z of a written time.
fn offset(text: &str, previous: Piece) -> Option<(Zone, &str)> {
    let after_clock = matches!(previous, Piece::Clock(_));
    let rest = eat(text, "UTC|GMT")
        .or_else(|| eat(text, "Z").filter(|_| after_clock))
        .or_else(|| (after_clock && text.starts_with('+')).then_some(text))?;
    let signed = |rest| {
        let west = eat(rest, "-");
        let (number, width, rest) = digits(eat(rest, "+").map(str::trim_start).or(west)?)?;
        let (hours, minutes, rest) = match rest.strip_prefix(':').and_then(digits) {
            _ if width > 2 => (number / 100, number % 100, rest),
            Some((minutes, _, rest)) => (number, minutes, rest),
            None => (number, 0, rest),
        };
        let seconds = i32::try_from(hours * 3600 + minutes * 60).ok()?;
        let zone = Zone::Offset(if west.is_some() { -seconds } else { seconds });
        Some((if hours <= 14 && minutes < 60 { zone } else { Zone::Unknown }, rest))
    };
    signed(rest).or((rest.len() < text.len()).then_some((Zone::Offset(0), rest)))
}

/// Away from a time, CT is a state and "est" is French.
fn abbreviation(text: &str, after_time: bool, is_english: bool) -> Option<(Zone, &str)> {
    let (word, _) = split_word(text);
    if !after_time && word.len() < 3 || !(after_time && is_english) && word.contains(char::is_lowercase) {
        return None;
    }
    ABBREVIATIONS.iter().find_map(|(names, zones)| Some((Zone::Among(zones), skip(eat(text, names)?, TIME))))
}

/// "Berlin time" anywhere. After a time also "Pacific", "in Berlin", "(Berlin)" and "Europe/Berlin".
fn place(text: &str, after_time: bool) -> Option<(Zone, &str)> {
    let placed = eat(text, "in|(").filter(|_| after_time);
    let name = placed.unwrap_or(text).trim_start();
    let (_, after_word) = split_word(name);
    let is_timed = || eat(after_word, TIME).or_else(|| eat(split_word(after_word).1, TIME)).is_some();
    let is_path = is_capital(name) && after_word.starts_with('/');
    if !after_time && !is_timed() && !is_path && name.starts_with(|c: char| c.is_ascii()) {
        return None;
    }
    let (zones, rest) = listed(name).or_else(|| city(name, after_time && is_timed()))?;
    let is_bare = placed.is_some() || eat(name, "pacific|eastern|central|mountain|us|uk").is_some();
    // Not "Central Park", nor a signature such as "Sydney".
    let stands_alone = after_time && is_bare && !is_capital(rest) || is_path && rest.len() < after_word.len();
    Some((Zone::Among(zones), eat(rest, TIME).or(stands_alone.then_some(rest))?))
}

/// "heure de Paris", "ora italiana"
fn place_behind(text: &str) -> Option<(Zone, &str)> {
    let name = eat(text, TIME_OF)?.trim_start();
    let known = listed(name).or_else(|| city(name, false)).map(|(zones, rest)| (Zone::Among(zones), rest));
    known.or_else(|| {
        (is_capital(name) && eat(text, "heure de|hora de|horario de|ora di").is_some())
            .then(|| (Zone::Unknown, split_word(name).1))
    })
}

fn listed(text: &str) -> Option<(&'static [Tz], &str)> {
    PLACES.iter().find_map(|(names, zone)| Some((std::slice::from_ref(zone), eat(text, names)?)))
}

/// In lower case "nice" and "wake" are no cities, unless `any_case`.
fn city(text: &str, any_case: bool) -> Option<(&'static [Tz], &str)> {
    if !text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return None;
    }
    cities().find_map(|(city, zone)| {
        let by_city = || city.split('_').try_fold(text, eat).filter(|_| any_case || is_capital(text));
        Some((std::slice::from_ref(zone), eat(text, zone.name()).or_else(by_city)?))
    })
}
