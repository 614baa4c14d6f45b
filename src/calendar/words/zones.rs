//! Time zones as people write them.

use chrono_tz::{America, Asia, Australia, Europe, Pacific, TZ_VARIANTS, Tz};

use super::figures::digits;
use super::piece::{Piece, Read, eat, is_capital, skip};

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

const PACIFIC: &[Tz] = &[America::Los_Angeles];
const EASTERN: &[Tz] = &[America::New_York];
const CENTRAL: &[Tz] = &[America::Chicago];
const MOUNTAIN: &[Tz] = &[America::Denver];
const BERLIN: &[Tz] = &[Europe::Berlin];
const LONDON: &[Tz] = &[Europe::London];
const CHINA: &[Tz] = &[Asia::Shanghai];
const JAPAN: &[Tz] = &[Asia::Tokyo];

/// People write PST and CET all year, and mean the clock on the wall.
const ABBREVIATIONS: &[(&str, &[Tz])] = &[
    ("PST|PDT|PT", PACIFIC),
    ("EST|EDT|ET", EASTERN),
    ("CDT|CT", CENTRAL),
    ("CST", &[America::Chicago, Asia::Shanghai]),
    ("MDT|MT", MOUNTAIN),
    ("MST", &[America::Denver, America::Phoenix]),
    ("CET|CEST|MEZ|MESZ", BERLIN),
    ("EET|EEST", &[Europe::Athens]),
    ("BST", LONDON),
    ("MSK", &[Europe::Moscow]),
    ("IST", &[Asia::Kolkata, Asia::Jerusalem, Europe::Dublin]),
    ("SGT", &[Asia::Singapore]),
    ("HKT", &[Asia::Hong_Kong]),
    ("JST", JAPAN),
    ("KST", &[Asia::Seoul]),
    ("AEDT|AET", &[Australia::Sydney]),
    ("AEST", &[Australia::Sydney, Australia::Brisbane]),
    ("NZST|NZDT|NZT", &[Pacific::Auckland]),
];

/// Beside the cities that IANA names its zones for.
const PLACES: &[(&str, &[Tz])] = &[
    ("central european|central europe|german|germany|munich|frankfurt|柏林|德国|德國|中欧|巴黎|法国", BERLIN),
    ("us pacific|pacific|west coast|california|san francisco|seattle|美西|太平洋|美国西部|洛杉矶|旧金山", PACIFIC),
    ("us eastern|eastern|east coast|boston|nyc|ny|美东|美東|美国东部|纽约|紐約", EASTERN),
    ("us central|central|houston|dallas|austin|美国中部|芝加哥", CENTRAL),
    ("us mountain|mountain", MOUNTAIN),
    ("uk|british|伦敦|倫敦|英国|英國", LONDON),
    ("beijing|china|北京|中国|中國|上海|国内", CHINA),
    ("香港", &[Asia::Hong_Kong]),
    ("taiwan|台北|台湾|台灣", &[Asia::Taipei]),
    ("新加坡", &[Asia::Singapore]),
    ("japan|东京|東京|日本", JAPAN),
    ("korea|首尔|韩国", &[Asia::Seoul]),
    ("india|indian|delhi|mumbai|bangalore|印度", &[Asia::Kolkata]),
    ("悉尼", &[Australia::Sydney]),
];
const TIME: &str = "standard time|daylight time|summer time|time zone|timezone|time|时间|時間";
const NO_PLACES: &str = "next|this|that|same|start|lunch|dinner|a|good|if|is|as|what|your|my";
const UNPLACED: &str = "美国|美國|欧洲|歐洲|澳洲|澳大利亚|加拿大|当地|當地|本地";

pub fn known(text: &str, previous: Piece) -> Read<'_> {
    let after_time = previous.is_time();
    let (zone, rest) = offset(text, previous)
        .or_else(|| abbreviation(text, after_time))
        .or_else(|| place(text, after_time))
        .or_else(|| Some((Zone::Unknown, eat(eat(text, UNPLACED)?, TIME)?)))
        .or_else(|| Some((Zone::Senders, eat(text, "my time|our time").filter(|_| after_time)?)))
        .or_else(|| Some((Zone::Owners, eat(text, "your time").filter(|_| after_time)?)))?;
    Some((vec![Piece::Zone(zone)], rest))
}

/// What stands behind a time and looks like a zone, such as "WAT" or "Lunar time".
pub fn unknown(text: &str, previous: Piece) -> Read<'_> {
    if !matches!(previous, Piece::Clock(_) | Piece::Number(_) | Piece::Day(_) | Piece::Part(_)) {
        return None;
    }
    let (word, rest) = split_word(text);
    let is_abbreviation = (2..=5).contains(&word.len()) && word.ends_with('T') && word == word.to_ascii_uppercase();
    let is_named = is_capital(word) || (!word.is_empty() && eat(word, NO_PLACES).is_none());
    let timed = eat(rest, TIME).or_else(|| eat(split_word(rest).1, TIME).filter(|_| is_capital(rest)));
    let is_path = is_capital(word) && rest.strip_prefix('/').is_some_and(is_capital);
    let rest = timed.filter(|_| is_named).or((is_abbreviation || is_path).then_some(rest))?;
    Some((vec![Piece::Zone(Zone::Unknown)], rest))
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
fn abbreviation(text: &str, after_time: bool) -> Option<(Zone, &str)> {
    let (word, _) = split_word(text);
    if !after_time && (word.len() < 3 || word.contains(char::is_lowercase)) {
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
    if !after_time && !is_timed() && name.starts_with(|c: char| c.is_ascii()) {
        return None;
    }
    let listed = PLACES.iter().find_map(|(names, zones)| Some((*zones, eat(name, names)?)));
    let (zones, rest) = listed.or_else(|| city(name, after_time && is_timed()))?;
    let is_bare = placed.is_some() || eat(name, "pacific|eastern|central|mountain|us|uk").is_some();
    // Not "Central Park", nor a signature such as "Sydney".
    let stands_alone = after_time && ((is_bare && !is_capital(rest)) || after_word.starts_with('/'));
    Some((Zone::Among(zones), eat(rest, TIME).or(stands_alone.then_some(rest))?))
}

/// In lower case "nice" and "wake" are no cities, unless `any_case`.
fn city(text: &str, any_case: bool) -> Option<(&'static [Tz], &str)> {
    if !text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return None;
    }
    TZ_VARIANTS.iter().find_map(|zone| {
        let (area, city) = zone.name().rsplit_once('/')?;
        let is_city = !["Etc", "US", "Canada", "Brazil", "Chile", "Mexico"].contains(&area);
        let by_city = || city.split('_').try_fold(text, eat).filter(|_| is_city && (any_case || is_capital(text)));
        Some((std::slice::from_ref(zone), eat(text, zone.name()).or_else(by_city)?))
    })
}
