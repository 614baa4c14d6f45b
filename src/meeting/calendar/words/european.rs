//! Days, times and lengths in German, French, Spanish, Italian, Portuguese and Dutch: one grammar, and a table for each.
//!
//! The tables are in lower case and without accents or apostrophes, as `piece::tidy` leaves a text. Phrases stand
//! between bars, the longer before the shorter.

mod dutch;
mod french;
mod german;
mod italian;
mod portuguese;
mod spanish;

use chrono::TimeDelta;

use super::figures::{self, digits};
use super::piece::{
    Clock, Day, Dial, PAST, Part, Phrases, Piece, Read, eat, is_alphabetic, look_up, skip, weekday, which,
};

const PARTS: [Part; 4] = [Part::Morning, Part::Midday, Part::Afternoon, Part::Evening];
/// "2 heures" is a length up to here, unless it stands where a time would.
const MAX_LENGTH_HOURS: u32 = 4;

/// An entry that a language lacks is `NONE`.
pub struct Grammar {
    weekdays: [&'static str; 7],
    /// These have other meanings too, so they count only before a date or a time.
    short_weekdays: [&'static str; 7],
    months: [&'static str; 12],
    /// From one to twelve.
    numbers: [&'static str; 12],
    /// Before or behind a weekday: "next", "this" and "last".
    which_week: [&'static str; 3],
    /// In the order of `PARTS`.
    parts: [&'static str; 4],
    /// It means both "tomorrow" and, behind a day, "morning".
    tomorrow: &'static str,
    /// Before a date, and between its parts.
    on: &'static str,
    of: &'static str,
    ordinal: &'static str,
    /// Before a time, before the start of a range, and before its end.
    at: &'static str,
    from: &'static str,
    to: &'static str,
    or: &'static str,
    /// Behind an hour, such as "Uhr".
    o_clock: &'static str,
    /// Before an hour, and behind one, each with the minutes that it adds.
    before_hour: &'static [(&'static str, i32)],
    after_hour: &'static [(&'static str, i32)],
    /// Between an hour and minutes in words that are not read, which makes the time unclear.
    joins_minutes: &'static str,
    minutes: &'static str,
    hours: &'static str,
    lengths: &'static [(&'static str, u32)],
    phrases: &'static Phrases,
}

/// No text has this character.
const NONE: &str = "\0";

impl Grammar {
    pub fn of(language: &str) -> Option<&'static Self> {
        Some(match language {
            "de" => &german::GRAMMAR,
            "fr" => &french::GRAMMAR,
            "es" => &spanish::GRAMMAR,
            "it" => &italian::GRAMMAR,
            "pt" => &portuguese::GRAMMAR,
            "nl" => &dutch::GRAMMAR,
            _ => return None,
        })
    }

    pub fn read<'a>(&self, text: &'a str, previous: Piece) -> Read<'a> {
        if !text.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return None;
        }
        let one = |(piece, rest)| (vec![piece], rest);
        self.named_day(text)
            .or_else(|| self.date(text, previous).map(|(day, rest)| one((Piece::Day(day), rest))))
            .or_else(|| self.range_start(text).or_else(|| self.length(text, previous)).map(one))
            .or_else(|| self.time(text, previous))
            .or_else(|| self.part(text, previous).map(one))
            .or_else(|| look_up(text, self.phrases))
            .or_else(|| Some(one((Piece::Or, eat(text, self.or)?))))
            .or_else(|| Some(one((Piece::To, eat(text, self.to)?))))
    }

    fn is_german(&self) -> bool {
        self.weekdays == german::GRAMMAR.weekdays
    }

    fn number<'a>(&self, text: &'a str) -> Option<(u32, &'a str)> {
        let in_figures = digits(text.trim_start()).filter(|(_, width, _)| *width <= 2);
        in_figures.map(|(number, _, rest)| (number, rest)).or_else(|| which(text, &self.numbers))
    }

    fn part<'a>(&self, text: &'a str, previous: Piece) -> Option<(Piece, &'a str)> {
        let (position, rest) = which(text, &self.parts)?;
        let is_tomorrow = eat(text, self.tomorrow).is_some() && !matches!(previous, Piece::Day(_));
        Some((Piece::Part(*PARTS.get(position as usize - 1).filter(|_| !is_tomorrow)?), rest))
    }

    /// "jeudi prochain", "Do., 16.9.", "Donnerstagnachmittag"
    fn named_day<'a>(&self, text: &'a str) -> Read<'a> {
        let (lead, name) = which(text, &self.which_week).unwrap_or((0, text));
        let name = name.trim_start();
        let compound = || {
            let (word, _) = name.split_at(name.find(|c| !is_alphabetic(c)).unwrap_or(name.len()));
            let (day, tail) = word.split_at_checked(word.find("tag").or(word.find("dag")).or(word.find("och"))? + 3)?;
            which(tail, &self.parts)?;
            Some((which(day, &self.weekdays)?.0, name.get(day.len()..)?))
        };
        let short = || {
            let (number, rest) = which(name, &self.short_weekdays)?;
            let rest = rest.strip_prefix('.').unwrap_or(rest);
            let next = skip(rest, ",").trim_start();
            let is_dated = digits(skip(skip(next, self.on), self.at).trim_start()).is_some()
                || which(next, &self.parts)
                    .or(which(next, &self.which_week))
                    .or(which(next, &self.short_weekdays))
                    .is_some()
                || eat(next, self.or).or(eat(next, "?")).is_some();
            is_dated.then_some((number, rest))
        };
        let (number, rest) = which(name, &self.weekdays).or_else(compound).or_else(short)?;
        // In "Donnerstag nächste Woche" the word belongs to the week.
        let trailing = which(rest, &self.which_week).filter(|_| lead == 0 && look_up(rest, self.phrases).is_none());
        let (week, rest) = trailing.unwrap_or((lead, rest));
        let piece = match week {
            1 => Piece::Day(Day::Next(weekday(number)?)),
            2 => Piece::Day(Day::Weekday(weekday(number)?, Some(0))),
            3 => PAST,
            _ => Piece::Day(Day::Weekday(weekday(number)?, None)),
        };
        Some((vec![piece], rest))
    }

    /// "le 16 septembre", "am 16.9.", "el 16 a las 9"
    fn date<'a>(&self, text: &'a str, previous: Piece) -> Option<(Day, &'a str)> {
        let on = eat(text, self.on);
        let text = on.unwrap_or(text).trim_start();
        if let Some(found) = self.full_date(text, on.is_some() || matches!(previous, Piece::Day(_))) {
            return Some(found);
        }
        let (day, _, rest) = digits(text).filter(|(day, width, _)| (1..=31).contains(day) && *width <= 2)?;
        let ordinal = eat(rest, self.ordinal).filter(|rest| digits(rest).is_none());
        let rest = ordinal.unwrap_or(rest);
        // "4. oder 5. März"
        let other = eat(rest, self.or).or(eat(rest, self.to)).or(eat(rest, "-|,"));
        let is_one_of_two =
            other.is_some_and(|other| self.full_date(skip(other, self.on).trim_start(), false).is_some());
        let is_weekday = matches!(previous, Piece::Day(Day::Weekday(..) | Day::Next(_)));
        let has_time = eat(skip(rest, ","), self.at).is_some_and(|rest| self.number(rest).is_some());
        // In "lunes 21" the number is the day, since an hour would have a word or a mark of its own.
        let stands_alone = !rest.starts_with([':', '/'])
            && eat(rest, "-").or(eat(rest, self.to)).is_none()
            && self.clock(text).is_none_or(|(_, is_marked, after)| !is_marked && after.len() >= rest.len());
        (is_one_of_two
            || is_weekday && stands_alone && self.counts_nothing(rest)
            || (on.is_some() || is_weekday || ordinal.is_some()) && has_time)
            .then_some((Day::Date { year: None, month: None, day }, rest))
    }

    /// A day with its month. The day comes first in all of these languages. Where a date is `expected`, "16.9" is one.
    fn full_date<'a>(&self, text: &'a str, expected: bool) -> Option<(Day, &'a str)> {
        let (day, _, rest) = digits(text).filter(|(day, width, _)| (1..=31).contains(day) && *width <= 2)?;
        if let Some((month, rest)) = which(skip(skip(rest, self.ordinal), self.of), &self.months) {
            // The point of "16 sept. à 9h" ends no sentence.
            let rest = rest
                .strip_prefix('.')
                .filter(|rest| !rest.trim_start().starts_with(char::is_uppercase))
                .unwrap_or(rest);
            let year = digits(skip(rest, self.of).trim_start()).filter(|(year, ..)| (1990..2100).contains(year));
            let (year, rest) = year.map_or((None, rest), |(year, _, rest)| (Some(year), rest));
            return Some((Day::Date { year, month: Some(month), day }, rest));
        }
        let separator = rest.chars().next().filter(|separator| matches!(separator, '.' | '/' | '-'))?;
        let (month, width, rest) =
            digits(rest.strip_prefix(separator)?).filter(|(month, ..)| (1..=12).contains(month))?;
        let closed = rest.strip_prefix(separator);
        let has_time = eat(rest, self.at).is_some();
        let (year, rest) = match (closed.and_then(digits), separator) {
            (Some((year, 4, rest)), _) => (Some(year), rest),
            (Some((year, 2, rest)), _) if !rest.starts_with(':') => (Some(2000 + year), rest),
            (None, '/') => (None, rest),
            (None, '.') if closed.is_some() => (None, closed?),
            (None, _) if expected && has_time => (None, rest),
            _ => return None,
        };
        (width <= 2).then_some((Day::Date { year, month: Some(month), day }, rest))
    }

    /// "une demi-heure", "45 Minuten", "2 horas"
    fn length<'a>(&self, text: &'a str, previous: Piece) -> Option<(Piece, &'a str)> {
        let set = self.lengths.iter().find_map(|(words, minutes)| Some((*minutes, eat(text, words)?)));
        let (minutes, rest) = set.or_else(|| {
            let (number, rest) = self.number(text)?;
            let rest = skip(rest, "-");
            eat(rest, self.minutes).map(|rest| (number, rest)).or_else(|| {
                let is_time = eat(rest, self.o_clock).is_some()
                    && (previous.is_time()
                        || matches!(previous, Piece::To | Piece::Until | Piece::Or | Piece::At | Piece::Bound(_)));
                let rest = eat(rest, self.hours).filter(|_| number <= MAX_LENGTH_HOURS && !is_time)?;
                Some(digits(rest).map_or((60 * number, rest), |(minutes, _, rest)| (60 * number + minutes, rest)))
            })
        })?;
        let is_offset =
            eat(rest, "vorher|fruher|spater|avant|plus tard|plus tot|antes|despues|depois|prima|dopo|eerder|later")
                .is_some();
        Some((if is_offset { Piece::Word } else { Piece::Length(TimeDelta::minutes(minutes.into())) }, rest))
    }

    /// The "von 10" of "von 10 bis 12", but not that of "de 4 a 6 de março".
    fn range_start<'a>(&self, text: &'a str) -> Option<(Piece, &'a str)> {
        let (start, _, rest) = self.clock(eat(text, self.from)?)?;
        let end = eat(rest, self.to).or(eat(rest, "-"))?;
        let is_time = self.full_date(end.trim_start(), false).is_none()
            && self.clock(end).is_some_and(|(.., rest)| self.counts_nothing(rest));
        is_time.then_some((Piece::Clock(start), rest))
    }

    /// "um halb drei", "à 14h30", "a las 3 y media", "15 Uhr"
    fn time<'a>(&self, text: &'a str, previous: Piece) -> Read<'a> {
        let after_clock = matches!(previous, Piece::Clock(_) | Piece::Number(_));
        let to = eat(text, self.to).filter(|_| after_clock);
        let at = eat(text, self.at);
        let start = at.or(to).unwrap_or(text);
        let (clock, is_marked, rest) =
            self.clock(start).filter(|_| self.full_date(start.trim_start(), false).is_none() || at.is_some())?;
        let in_figures = digits(start.trim_start()).is_some();
        // "um eine Frage" and "a la una" differ only in what follows.
        let is_article = !in_figures
            && clock.hour == 1
            && rest.trim_start().starts_with(is_alphabetic)
            && which(rest, &self.parts).is_none();
        let is_announced = at.or(to).is_some() || in_figures && matches!(previous, Piece::At | Piece::Bound(_));
        if !(is_marked || is_announced && !is_article && self.counts_nothing(rest)) {
            return None;
        }
        let is_inexact = eat(rest, self.joins_minutes).is_some_and(|rest| {
            self.number(rest).is_some()
                || eat(rest, "halb|half|vingt|veinte|venti|vinte|veinticinco|quarante|cuarenta|quaranta|quarenta")
                    .is_some()
        });
        let pieces =
            to.map(|_| Piece::To).into_iter().chain([Piece::Clock(clock)]).chain(is_inexact.then_some(Piece::Unclear));
        Some((pieces.collect(), rest))
    }

    /// An hour with its minutes, and whether its form shows that it is a time.
    fn clock<'a>(&self, text: &'a str) -> Option<(Clock, bool, &'a str)> {
        let shifted = |table: &[(&str, i32)], text: &'a str| {
            table.iter().find_map(|(words, minutes)| Some((*minutes, eat(text, words)?))).unwrap_or((0, text))
        };
        let (early, text) = shifted(self.before_hour, text.trim_start());
        let (hour, rest) = self.number(text).filter(|(hour, _)| *hour < 24)?;
        let two_digits = |text: &'a str| digits(text).filter(|(minute, width, _)| *width == 2 && *minute < 60);
        let written = rest.strip_prefix([':', '.']).and_then(two_digits);
        let has_colon = written.is_some() && rest.starts_with(':');
        let (minute, rest) =
            written.map_or((0, rest), |(minute, _, rest)| (minute, rest.strip_prefix(":00").unwrap_or(rest)));
        let marked = eat(rest, self.o_clock);
        // "14h30", "14 Uhr 30", but not "14 Uhr 30 Minuten lang".
        let trailing = marked.filter(|_| written.is_none()).and_then(|rest| two_digits(rest.trim_start()));
        let trailing = trailing.filter(|(minute, _, rest)| {
            minute % 5 == 0 && eat(rest, self.minutes).is_none_or(|_| !rest.starts_with(' '))
        });
        let (minute, rest) =
            trailing.map_or((minute, marked.unwrap_or(rest)), |(minute, _, rest)| (minute, skip(rest, "min")));
        let (late, rest) = shifted(self.after_hour, rest);
        if rest.starts_with(|c: char| c.is_ascii_digit() || c == '/')
            || rest.strip_prefix(['.', ':']).and_then(digits).is_some()
        {
            return None;
        }
        let minutes = (60 * hour + minute).checked_add_signed(early + late)?;
        // "halb eins" is half past twelve.
        let hour = if minutes < 60 && early + late < 0 { 12 } else { minutes / 60 };
        let dial = if text.trim_start().starts_with('0') { Dial::Padded } else { Dial::Unsaid };
        let clock = Clock { hour, minute: minutes % 60, dial };
        // In German, "am" is a word.
        let has_dial = eat(rest, "a.m.|p.m.|pm").is_some() || eat(rest, "am").is_some() && !self.is_german();
        match figures::finish(clock, rest, true).filter(|_| has_dial) {
            Some((Piece::Clock(clock), rest)) => Some((clock, true, rest)),
            _ => Some((clock, has_colon || marked.is_some() || early != 0, rest)),
        }
    }

    /// False for "um 3 Punkte" and "as 3 propostas", where the number counts something.
    fn counts_nothing(&self, rest: &str) -> bool {
        let next = rest.trim_start();
        let word = next.split(|c| !is_alphabetic(c)).next().unwrap_or_default();
        let is_known = || {
            look_up(next, self.phrases).is_some() || which(next, &self.weekdays).or(which(next, &self.parts)).is_some()
        };
        let is_noun = word.len() > 3 && word.ends_with('s')
            || self.is_german() && word.starts_with(char::is_uppercase) && word.contains(char::is_lowercase);
        !next.starts_with(['%', '€', '$'])
            && eat(next, self.minutes).is_none()
            && which(next, &self.months).is_none()
            && (!is_noun || is_known())
    }
}
