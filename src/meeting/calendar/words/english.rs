//! Days, times and lengths in English.

use chrono::TimeDelta;

use super::figures::{self, digits};
use super::piece::Part::{Afternoon, Evening, Midday, Morning};
use super::piece::Piece::{At, Bound, Break, Cue, Instead, Meal, Move, Not, Or, Part, To, Unclear, Until, Week, Word};
use super::piece::{
    Clock, Day, Dial, IN_TWO_DAYS, NOON, PAST, Phrases, Piece, Read, Side, TODAY, TOMORROW, eat, is_capital, look_up,
    skip, weekday, which,
};

const WEEKDAYS: [&str; 7] = [
    "monday|mon",
    "tuesday|tues|tue",
    "wednesday|weds|wed",
    "thursday|thurs|thur|thu",
    "friday|fri",
    "saturday|sat",
    "sunday|sun",
];
const MONTHS: [&str; 12] = [
    "january|jan",
    "february|feb",
    "march|mar",
    "april|apr",
    "may",
    "june|jun",
    "july|jul",
    "august|aug",
    "september|sept|sep",
    "october|oct",
    "november|nov",
    "december|dec",
];
const NUMBERS: [&str; 12] =
    ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];
const ORDINAL: &str = "st|nd|rd|th";

const PHRASES: &Phrases = &[
    ("day after tomorrow", &[IN_TWO_DAYS]),
    ("tomorrow|tmrw|tmr", &[TOMORROW]),
    ("yesterday", &[PAST]),
    ("today", &[TODAY]),
    ("this morning", &[TODAY, Part(Morning)]),
    ("this afternoon", &[TODAY, Part(Afternoon)]),
    ("this evening|tonight", &[TODAY, Part(Evening)]),
    ("good morning|good afternoon|good evening|last week|last month|due to", &[Word]),
    ("morning", &[Part(Morning)]),
    ("afternoon", &[Part(Afternoon)]),
    ("evening|night", &[Part(Evening)]),
    ("lunchtime", &[Part(Midday)]),
    ("noon|midday", &[NOON]),
    ("this week", &[Week(Some(0))]),
    ("next week", &[Week(Some(1))]),
    ("week after next", &[Week(Some(2))]),
    ("after next|next month|next year|following week|weeks from|week from|week|fortnight", &[Week(None)]),
    ("every other|every|each|any time|anytime|sometime|some time|midnight|half|past|quarter to", &[Unclear]),
    ("between", &[Unclear, At]),
    ("first|second|third|fourth|other", &[Word, Unclear]),
    ("no later than|before|by", &[Bound(Side::Before)]),
    ("no earlier than|not before|after", &[Bound(Side::After)]),
    ("onwards|onward|or later|or after", &[Piece::Trailing(Side::After)]),
    ("or earlier|or before|at the latest", &[Piece::Trailing(Side::Before)]),
    ("if not|why not|why dont|or not|not busy|not too busy|dont forget|dont mind|no problem|no worries", &[Cue]),
    ("how about|what about|hows|can we|could we|shall we|lets|are you|would you", &[Break, Cue]),
    ("instead of|rather than|except|following up|following|since|thanks for|thank you for", &[Break, Not, Word]),
    ("cant|cannot|can not|couldnt|wont|dont|doesnt|isnt|arent|not|no|unable|unavailable|impossible", &[Not]),
    ("busy|away|out of|is out|tied up|conflict|clash|cancel|cancelled|canceled", &[Not]),
    ("originally|due|deadline|we met|we spoke|we talked", &[Break, Not]),
    ("i have a meeting|i have a call|i have another|i have an appointment|i am in a|im in a", &[Break, Not]),
    ("rescheduled for|reschedule for", &[Instead, Cue]),
    ("move|moved|moving|reschedule|rescheduled|push|pushed|postpone|postponed|shift|change|changed", &[Cue, Move]),
    ("breakfast", &[Meal(Morning)]),
    ("lunch", &[Meal(Midday)]),
    ("dinner|drinks|supper", &[Meal(Evening)]),
    ("meeting|meet|call|talk|chat|speak|discuss|catch up|sync|get together|coffee|interview|appointment", &[Cue]),
    ("free|available|works|work for|suits|suit|propose|suggest|schedule|scheduled|join|invite|see you", &[Cue]),
    ("would be good|would be best|good for me|ideal|perfect|prefer|for example", &[Cue]),
    ("when:|date:|time:", &[]),
    ("but|however|though|so|because", &[Break]),
    ("at|around|about|from|say|starting", &[At]),
    ("to|through", &[To]),
    ("until|till|til", &[Until]),
    ("or|and|alternatively|otherwise", &[Or]),
    ("on|the|of|in|for|maybe|perhaps|either|sharp|early|late", &[]),
];

pub fn read(text: &str, previous: Piece) -> Read<'_> {
    if !text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
        return None;
    }
    let one = |(piece, rest)| (vec![piece], rest);
    (ahead(text).or_else(|| length(text)).or_else(|| named_day(text)).or_else(|| date(text, previous)))
        .or_else(|| spoken_time(text))
        .map(one)
        .or_else(|| look_up(text, PHRASES))
}

fn count(text: &str) -> Option<(u32, &str)> {
    digits(text.trim_start()).map(|(number, _, rest)| (number, rest)).or_else(|| which(text, &NUMBERS))
}

/// "in three days"
fn ahead(text: &str) -> Option<(Piece, &str)> {
    let rest = eat(text, "in")?;
    if let Some((_, rest)) = which(rest, &MONTHS).filter(|(_, rest)| digits(rest.trim_start()).is_none()) {
        return Some((Week(None), rest));
    }
    if let Some((_, rest)) = length(rest) {
        return Some((Word, rest));
    }
    let (number, rest) = count(rest).or_else(|| Some((1, eat(rest, "a couple of|a few|a")?)))?;
    let days = eat(rest, "days").filter(|_| number > 1).map(|rest| (Piece::Day(Day::After(number.into())), rest));
    days.or_else(|| Some((Week(None), eat(rest, "weeks|week|months|month")?)))
}

fn length(text: &str) -> Option<(Piece, &str)> {
    let set = [("half an hour|half hour|half-hour", 30), ("an hour and a half|1.5 hours", 90), ("an hour", 60)];
    let (minutes, rest) =
        set.iter().find_map(|(words, minutes)| Some((*minutes, eat(text, words)?))).or_else(|| {
            let (number, rest) = count(text).or_else(|| Some((30, eat(text, "thirty")?)))?;
            let rest = skip(rest, "-");
            let minutes = eat(rest, "minutes|minute|mins|min").map(|rest| (number, rest));
            minutes.or_else(|| Some((number * 60, eat(rest, "hours|hour|hrs|hr").filter(|_| number <= 8)?)))
        })?;
    let is_offset = eat(rest, "before|after|ago|late|later|early|earlier|ahead|behind|away").is_some();
    Some((if is_offset { Word } else { Piece::Length(TimeDelta::minutes(minutes.into())) }, rest))
}

fn named_day(text: &str) -> Option<(Piece, &str)> {
    let leads = ["next", "last|past", "this coming|coming|this", "following"];
    let (lead, name) = which(text, &leads).unwrap_or((0, text));
    let (number, rest) = which(name, &WEEKDAYS)?;
    // These are a verb and a name too.
    if eat(name, "sat|sun").is_some() && !(is_capital(name) && count(skip(rest, "at")).is_some()) {
        return None;
    }
    let day = match lead {
        1 => Day::Weekday(weekday(number)?, Some(1)),
        2 => Day::After(-1),
        // This week's, or the next if that is over.
        3 => Day::Weekday(weekday(number)?, Some(0)),
        4 => return Some((Unclear, rest)),
        _ => Day::Weekday(weekday(number)?, None),
    };
    Some((Piece::Day(day), after_abbreviation(name, rest)))
}

/// The point in "Thu. at 9" ends no sentence.
fn after_abbreviation<'a>(word: &str, rest: &'a str) -> &'a str {
    let is_short = word.trim_start().len() - rest.len() <= 5;
    rest.strip_prefix('.')
        .filter(|next| is_short && (!is_capital(next) || which(next, &MONTHS).is_some()))
        .unwrap_or(rest)
}

fn date(text: &str, previous: Piece) -> Option<(Piece, &str)> {
    let month = |text| {
        let (month, rest) = which(text, &MONTHS).filter(|(month, _)| *month != 5 || is_capital(text))?;
        Some((month, after_abbreviation(text, rest)))
    };
    let (month, day, rest) = if let Some((month, rest)) = month(text) {
        let (day, _, rest) = digits(skip(rest, "the").trim_start()).filter(|(.., rest)| !rest.starts_with(':'))?;
        (Some(month), day, skip(rest, ORDINAL))
    } else {
        let (day, _, rest) = digits(text)?;
        let ordinal = eat(rest, ORDINAL).filter(|_| !rest.starts_with(' '));
        match (month(skip(ordinal.unwrap_or(rest), "of")), ordinal) {
            // "at 9 March 4"
            (Some((_, rest)), None) if previous == At && matches!(digits(rest.trim_start()), Some((_, ..=2, _))) => {
                return None;
            }
            (Some((month, rest)), _) => (Some(month), day, rest),
            (None, Some(rest)) if eat(rest, "floor|street|st|avenue|ave|quarter|round|time|of next").is_none() => {
                (None, day, rest)
            }
            _ => return None,
        }
    };
    let year = digits(skip(rest, ",").trim_start()).filter(|(year, ..)| month.is_some() && (1990..2100).contains(year));
    let (year, rest) = year.map_or((None, rest), |(year, _, rest)| (Some(year), rest));
    (1..=31).contains(&day).then_some((Piece::Day(Day::Date { year, month, day }), rest))
}

/// "half past nine", "nine thirty"
fn spoken_time(text: &str) -> Option<(Piece, &str)> {
    let clock = |hour, minute| Clock { hour, minute, dial: Dial::Unsaid };
    if let Some((form, rest)) = which(skip(text, "a"), &["quarter past", "half past", "quarter to"]) {
        let (hour, rest) = count(rest).filter(|(hour, _)| (1..=12).contains(hour))?;
        let hour = if form == 3 { (hour + 10) % 12 + 1 } else { hour };
        return figures::finish(clock(hour, 15 * form), rest, true);
    }
    let (hour, rest) = which(text, &NUMBERS)?;
    match which(skip(rest, "-"), &["fifteen", "thirty", "forty-five|forty five", "ten|twenty|forty|fifty|oh"]) {
        Some((4, rest)) => Some((Unclear, rest)),
        Some((quarters, rest)) => figures::finish(clock(hour, 15 * quarters), rest, true),
        None => figures::finish(clock(hour, 0), rest, false),
    }
}
