//! A text as the pieces that bear on a time, whatever its language.

use chrono::{TimeDelta, Weekday};

use super::european::Grammar;
use super::zones::{self, Zone};
use super::{chinese, english, figures, japanese};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Piece {
    Day(Day),
    /// So many weeks ahead. `None` is some later week or month.
    Week(Option<i64>),
    Clock(Clock),
    /// A number that is a time only in the company of one.
    Number(Clock),
    Part(Part),
    Zone(Zone),
    /// A zone only if its sentence has a time of day, and otherwise a word.
    LooseZone(Zone),
    Length(TimeDelta),
    At,
    To,
    /// `To` after a time, and otherwise a bound.
    Until,
    Or,
    /// "after" or "before", ahead of its time.
    Bound(Side),
    /// The same, behind its time.
    Trailing(Side),
    /// What makes the time beside it unclear: "every", "sometime".
    Unclear,
    /// A word of meeting or of asking.
    Cue,
    /// A cue that also tells the part of the day.
    Meal(Part),
    /// The time near it is not the one asked for.
    Not,
    /// As `Not`, in a language that puts it at the end of its clause.
    LateNot,
    /// "Reschedule": the time after it is the old one, up to a `To`.
    Move,
    /// As `Move`, in a language that puts the verb behind the times, so it holds for its whole sentence.
    Moved,
    /// The "auf" of "auf Donnerstag verschieben". It is `Instead` in a sentence that moves a meeting.
    Onto,
    /// The times before it in the sentence are the old ones.
    Instead,
    Word,
    Comma,
    /// A new clause.
    Break,
    Stop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Day {
    /// So many days after the message's own.
    After(i64),
    /// With the weeks ahead, if they are said.
    Weekday(Weekday, Option<i64>),
    /// "jeudi prochain", which may be in this week or in the next.
    Next(Weekday),
    Date {
        year: Option<u32>,
        month: Option<u32>,
        day: u32,
    },
    OfNextMonth(u32),
    /// 3/4, in either order.
    Either {
        year: Option<u32>,
        one: u32,
        other: u32,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Clock {
    pub hour: u32,
    pub minute: u32,
    pub dial: Dial,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dial {
    Unsaid,
    Am,
    Pm,
    /// Written as 07:30.
    Padded,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Morning,
    Midday,
    Afternoon,
    Evening,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    After,
    Before,
}

pub const TODAY: Piece = Piece::Day(Day::After(0));
pub const TOMORROW: Piece = Piece::Day(Day::After(1));
pub const IN_TWO_DAYS: Piece = Piece::Day(Day::After(2));
pub const PAST: Piece = Piece::Day(Day::After(-1));
pub const NOON: Piece = Piece::Clock(Clock { hour: 12, minute: 0, dial: Dial::Pm });

/// A line that starts so tells when a form was filled in.
const STAMPS: &str = "submitted|sent on|sent at|sent:|received on|received at|received:|date submitted|submission date|\
    submission time|timestamp|created:|created on|gesendet am|eingegangen am|envoye le|soumis le|enviado el|enviado em|\
    inviato il|verzonden op|提交时间|送信日時";

/// Pieces, and the text after them.
pub type Read<'a> = Option<(Vec<Piece>, &'a str)>;
/// Phrases between bars, and what each of them stands for. The first match counts.
pub type Phrases = [(&'static str, &'static [Piece])];

impl Piece {
    pub fn is_time(self) -> bool {
        matches!(self, Self::Day(_) | Self::Week(_) | Self::Clock(_) | Self::Number(_) | Self::Part(_) | Self::Zone(_))
    }
}

/// Each step looks only a few words ahead, so the work is linear in the text.
pub fn pieces(text: &str, language: &str) -> Vec<Piece> {
    let text = tidy(text);
    let grammar = Grammar::of(language);
    let (mut pieces, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let previous = pieces.last().copied().unwrap_or(Piece::Stop);
        let in_words = || match grammar {
            Some(grammar) => grammar.read(rest, previous),
            None if language == "ja" => japanese::read(rest, previous).or_else(|| english::read(rest, previous)),
            None => chinese::read(rest, previous).or_else(|| english::read(rest, previous)),
        };
        let (found, after) = zones::known(rest, previous, grammar.is_none())
            .or_else(in_words)
            .or_else(|| figures::read(rest))
            .or_else(|| zones::unknown(rest, previous))
            .unwrap_or_else(|| other(rest));
        pieces.extend(found);
        rest = after.trim_start();
    }
    settle_numbers(&mut pieces);
    pieces.split_mut(|piece| *piece == Piece::Stop).for_each(|sentence| {
        settle_zones(sentence);
        settle_moves(sentence);
    });
    pieces
}

/// One line, with full-width forms as ASCII, and without accents, apostrophes and a form's time stamp.
fn tidy(text: &str) -> String {
    const ACCENTED: &str = "àáâãäçèéêëìíîïñòóôõöùúûüßÀÁÂÄÇÈÉÊÍÓÖÚÜ";
    const PLAIN: &str = "aaaaaceeeeiiiinooooouuuusAAAACEEEIOOUU";
    let narrow = |c: char| match c {
        '！'..='～' => char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c),
        '–' | '—' | '−' | '〜' => '-',
        'À'..='ü' => ACCENTED.chars().zip(PLAIN.chars()).find(|(own, _)| *own == c).map_or(c, |(_, plain)| plain),
        _ => c,
    };
    let text: String = text.chars().filter(|c| !matches!(c, '\'' | '’')).map(narrow).collect();
    let is_stamp = |line: &str| eat(line, STAMPS).is_some() && !line.contains('?') && line.contains(':');
    let lines = text.lines().filter(|line| !is_stamp(line));
    let lines: Vec<_> = lines.map(|line| zones::without_label(line).unwrap_or_else(|| line.to_owned())).collect();
    lines.iter().flat_map(|line| line.split_whitespace()).collect::<Vec<_>>().join(" ")
}

fn settle_moves(sentence: &mut [Piece]) {
    let moves = sentence.iter().any(|piece| matches!(piece, Piece::Move | Piece::Moved));
    let has_target = sentence.windows(2).any(|pair| matches!(pair, [Piece::Onto, next] if next.is_time()));
    let mut before_time = false;
    for piece in sentence.iter_mut().rev() {
        *piece = match *piece {
            Piece::Onto if moves && before_time => Piece::Instead,
            Piece::Onto => Piece::Word,
            Piece::Moved if has_target => Piece::Word,
            Piece::Moved => Piece::LateNot,
            other => other,
        };
        before_time = piece.is_time();
    }
}

fn settle_zones(sentence: &mut [Piece]) {
    let has_clock = sentence.iter().any(|piece| matches!(piece, Piece::Clock(_)));
    for piece in sentence {
        if let Piece::LooseZone(zone) = *piece {
            *piece = if has_clock { Piece::Zone(zone) } else { Piece::Word };
        }
    }
}

fn other(text: &str) -> (Vec<Piece>, &str) {
    let mut chars = text.chars();
    let pieces = match chars.next() {
        Some('.' | '!' | ';' | '。') => vec![Piece::Stop],
        Some('?') => vec![Piece::Cue, Piece::Stop],
        Some(',' | '、') => vec![Piece::Comma],
        Some('-' | '~') => vec![Piece::To],
        Some('@') => vec![Piece::At],
        Some(c) if is_letter(c) => return (vec![Piece::Word], after_word(text)),
        Some(c) if c.is_alphanumeric() || matches!(c, '$' | '€' | '£' | '#' | '%') => vec![Piece::Word],
        _ => Vec::new(),
    };
    (pieces, chars.as_str())
}

/// Of a script that puts spaces between its words.
fn is_letter(c: char) -> bool {
    c.is_alphanumeric() && c < '\u{2e80}'
}

/// An address or a version such as 2.4.1 is one word.
fn after_word(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(is_letter);
        let joined = text.strip_prefix(['@', '_']).or(text.strip_prefix('.').filter(|next| !is_capital(next)));
        match joined {
            Some(next) if next.starts_with(is_letter) => text = next,
            _ => return text,
        }
    }
}

fn settle_numbers(pieces: &mut [Piece]) {
    use Piece::{At, Bound, Clock, Day, Number, Or, Part, To, Until, Word, Zone};
    for at in 0..pieces.len() {
        let near = |offset| at.checked_add_signed(offset).and_then(|at| pieces.get(at)).copied().unwrap_or(Piece::Stop);
        let Number(clock) = near(0) else { continue };
        let settled = match (near(-2), near(-1), near(1), near(2)) {
            (_, At | Bound(_), ..)
            | (Clock(_), To | Until | Or, ..)
            | (_, _, Part(_) | Zone(_), _)
            | (_, _, To | Until | Or, Clock(_)) => Clock(clock),
            (_, Day(_) | Part(_), next, _) if next != Word => Clock(clock),
            // "March 4-5"
            (Day(_), To | Or, ..) => Piece::Unclear,
            _ => Word,
        };
        if let Some(piece) = pieces.get_mut(at) {
            *piece = settled;
        }
    }
}

/// The text after the first of the phrases between bars that it starts with, in any case.
pub fn eat<'a>(text: &'a str, phrases: &str) -> Option<&'a str> {
    let text = text.trim_start();
    crate::domain::text::entries_like(phrases, text).find_map(|phrase| {
        let (start, rest) = text.split_at_checked(phrase.len())?;
        let runs_on = || phrase.ends_with(|c: char| c.is_ascii_alphabetic()) && rest.starts_with(is_alphabetic);
        (start.eq_ignore_ascii_case(phrase) && !runs_on()).then_some(rest)
    })
}

pub fn is_alphabetic(c: char) -> bool {
    is_letter(c) && !c.is_ascii_digit()
}

/// As `eat`, where the phrase may be absent.
pub fn skip<'a>(text: &'a str, phrases: &str) -> &'a str {
    eat(text, phrases).unwrap_or(text)
}

/// The position, from 1, of the entry that the text starts with.
pub fn which<'a>(text: &'a str, entries: &[&str]) -> Option<(u32, &'a str)> {
    (1..).zip(entries).find_map(|(position, phrases)| Some((position, eat(text, phrases)?)))
}

pub fn look_up<'a>(text: &'a str, table: &Phrases) -> Read<'a> {
    table.iter().find_map(|(phrases, pieces)| eat(text, phrases).map(|rest| (pieces.to_vec(), rest)))
}

pub fn is_capital(text: &str) -> bool {
    text.trim_start().starts_with(|c: char| c.is_ascii_uppercase())
}

/// Monday is 1.
pub fn weekday(number: u32) -> Option<Weekday> {
    u8::try_from(number.checked_sub(1)?).ok()?.try_into().ok()
}
