//! The times that a text mentions, each with what its sentence says about it.

use super::piece::{Clock, Day, Part, Piece, Side};
use super::zones::Zone;

/// How many words a "not" reaches ahead, and back.
const REACH_AHEAD: usize = 8;
const REACH_BACK: usize = 2;

/// Pieces of a time that stand side by side.
#[derive(Debug, Clone, Default)]
pub struct Mention {
    /// Such as "tomorrow, Thursday 4 March". They must agree.
    pub days: Vec<Day>,
    pub week: Option<Option<i64>>,
    pub start: Option<Clock>,
    pub end: Option<Clock>,
    pub part: Option<Part>,
    pub meal: Option<Part>,
    pub zone: Option<Zone>,
    pub bound: Option<Side>,
    pub doubt: bool,
    /// Its sentence speaks of meeting, asks something, or says nothing else.
    pub cued: bool,
    /// The sender cannot make it, or is leaving it.
    pub refused: bool,
    /// How many refusals the text has before it.
    pub refusals: usize,
    pub after_or: bool,
    pub after_mention: bool,
}

impl Mention {
    /// One of several to choose from. The same time in a second zone is not.
    pub fn is_alternative(&self) -> bool {
        self.after_or || (self.after_mention && (self.zone.is_none() || !self.days.is_empty()))
    }

    pub fn is_dated(&self) -> bool {
        !self.days.is_empty() || self.week.is_some()
    }

    /// False if it already has such a piece, which then belongs to another mention.
    fn take(&mut self, piece: Piece, after_to: bool) -> bool {
        let kind = |day: &Day| match day {
            Day::After(_) => "relative",
            Day::Weekday(..) | Day::Next(_) => "weekday",
            Day::Date { .. } | Day::Either { .. } | Day::OfNextMonth(_) => "date",
        };
        match piece {
            Piece::Day(day) if self.days.iter().all(|own| kind(own) != kind(&day)) => self.days.push(day),
            Piece::Week(week) if self.week.is_none() => self.week = Some(week),
            Piece::Clock(clock) if self.start.is_none() => self.start = Some(clock),
            Piece::Clock(clock) if after_to && self.end.is_none() => self.end = Some(clock),
            // In 上午11点到下午1点 the end follows from the start.
            Piece::Part(_) if after_to && self.start.is_some() && self.part.is_some() => {}
            Piece::Part(part) if self.part.is_none() => self.part = Some(part),
            Piece::Zone(zone) => self.zone = self.zone.or(Some(zone)),
            _ => return false,
        }
        true
    }
}

/// What stands between the last word or time and the next time.
#[derive(Default)]
struct Links {
    to: bool,
    or: bool,
    doubt: bool,
    bound: Option<Side>,
}

#[derive(Default)]
struct Sentence {
    mentions: Vec<Mention>,
    /// The last mention can still grow.
    open: bool,
    links: Links,
    /// The words since the clause's last mention, if it has one.
    words_since: Option<usize>,
    /// How many more words a "not" reaches.
    reach: usize,
    moving: bool,
    refusals: usize,
}

pub fn mentions(pieces: &[Piece]) -> Vec<Mention> {
    let (mut all, mut refusals) = (Vec::new(), 0);
    for pieces in pieces.split(|piece| *piece == Piece::Stop) {
        let mut sentence = Sentence { refusals, ..Sentence::default() };
        let following = pieces.iter().skip(1).copied().chain([Piece::Stop]);
        pieces.iter().zip(following).for_each(|(piece, next)| sentence.read(*piece, next));
        refusals = sentence.refusals;

        let meal = pieces.iter().find_map(|piece| if let Piece::Meal(part) = piece { Some(*part) } else { None });
        let cued = meal.is_some() || pieces.contains(&Piece::Cue) || !pieces.contains(&Piece::Word);
        all.extend(sentence.mentions.into_iter().map(|mention| Mention { cued, meal, ..mention }));
    }
    all
}

impl Sentence {
    fn read(&mut self, piece: Piece, next: Piece) {
        let has_clock = self.current().is_some_and(|mention| mention.start.is_some());
        match piece {
            _ if piece.is_time() => self.add(piece),
            Piece::To if self.moving && (next.is_time() || next == Piece::At) => self.start_over(),
            Piece::Instead => self.start_over(),
            Piece::To => self.links.to = true,
            Piece::Until if has_clock => self.links.to = true,
            Piece::Until => self.links.bound = Some(Side::Before),
            Piece::Or => self.links.or = true,
            Piece::Bound(side) => self.links.bound = Some(side),
            // The まで of 2時から3時まで only closes the range.
            Piece::Trailing(Side::Before) if self.current().is_some_and(|mention| mention.end.is_some()) => {}
            Piece::Trailing(side) => self.current().into_iter().for_each(|mention| mention.bound = Some(side)),
            Piece::Unclear => {
                self.links.doubt = true;
                self.current().into_iter().for_each(|mention| mention.doubt = true);
            }
            Piece::Not | Piece::LateNot => {
                let back = if piece == Piece::Not { REACH_BACK } else { usize::MAX };
                if let Some(last) = self.mentions.last_mut().filter(|_| self.words_since.is_some_and(|n| n <= back)) {
                    last.refused = true;
                }
                self.word();
                (self.reach, self.refusals) = (REACH_AHEAD, self.refusals + 1);
            }
            Piece::Move => (self.moving, self.reach) = (true, REACH_AHEAD),
            // "Tuesday, 4 March, at 3" is one time.
            Piece::Comma if self.open && (next.is_time() || matches!(next, Piece::At | Piece::Or)) => {}
            Piece::Comma | Piece::Break => self.end_clause(),
            Piece::At | Piece::Length(_) => {}
            _ => self.word(),
        }
    }

    fn current(&mut self) -> Option<&mut Mention> {
        self.mentions.last_mut().filter(|_| self.open)
    }

    fn add(&mut self, piece: Piece) {
        let Links { to, or, doubt, bound } = std::mem::take(&mut self.links);
        // "between 2 and 4"
        let is_range = or && matches!(piece, Piece::Clock(_)) && self.current().is_some_and(|mention| mention.doubt);
        let joins = !or || is_range;
        if !self.current().is_some_and(|mention| joins && mention.take(piece, to || is_range)) {
            let mut mention = Mention {
                refused: self.reach > 0,
                refusals: self.refusals,
                after_or: or && !self.mentions.is_empty(),
                after_mention: self.open,
                ..Mention::default()
            };
            mention.take(piece, false);
            self.mentions.push(mention);
        }
        (self.open, self.words_since) = (true, Some(0));
        self.links.to = to && matches!(piece, Piece::Part(_));
        if let Some(mention) = self.current() {
            mention.doubt |= doubt;
            mention.bound = mention.bound.or(bound);
        }
    }

    fn word(&mut self) {
        (self.open, self.links) = (false, Links::default());
        self.reach = self.reach.saturating_sub(1);
        self.words_since = self.words_since.map(|words| words + 1);
    }

    fn end_clause(&mut self) {
        (self.open, self.links) = (false, Links::default());
        (self.reach, self.words_since, self.moving) = (0, None, false);
    }

    fn start_over(&mut self) {
        self.mentions.iter_mut().for_each(|mention| mention.refused = true);
        self.refusals += 1;
        self.end_clause();
    }
}
