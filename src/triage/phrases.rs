//! Finds the weighted phrases of `phrases/*.txt` in a text, all in one pass.
//!
//! A line is a weight and a pattern, in which `a|b` is a choice and brackets group. Case, accents and most
//! punctuation are ignored, `0` stands for any number, `$` for any currency sign, and `.` for a sentence's edge.
//! A `*` at a phrase's end stands for any ending of its last word. A line counts once, however often it matches.

use std::str::Chars;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::letters::{is_letter, push_word};
use crate::domain::text;

const MAX_QUOTES: usize = 3;
const MAX_QUOTE_CHARS: usize = 60;
/// A phrase does not count straight after one of these.
const NEGATIONS: &str = "not,no,never,isnt,wasnt,without,if,if you are,if youre,不,没,没 有,无,不 会,\
    nicht,kein,keine,keinen,ohne,nie,pas,sans,aucun,aucune,jamais,sin,ningun,ninguna,nunca,\
    non,senza,nessun,nessuna,mai,nao,sem,nenhum,nenhuma,niet,geen,zonder,nooit";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Grievance,
    Buyer,
    Customer,
    Technical,
    Promotion,
    Bulk,
    Notice,
    Meeting,
    Time,
    Automatic,
    Form,
    Praise,
    Fault,
    Pitch,
    Obligation,
    Absence,
    Dispute,
    Request,
    Duty,
    Private,
    Supplier,
    Routine,
    Settled,
}

const FILES: [(Topic, &str); 23] = [
    (Topic::Grievance, include_str!("phrases/grievance.txt")),
    (Topic::Buyer, include_str!("phrases/buyer.txt")),
    (Topic::Customer, include_str!("phrases/customer.txt")),
    (Topic::Technical, include_str!("phrases/technical.txt")),
    (Topic::Promotion, include_str!("phrases/promotion.txt")),
    (Topic::Bulk, include_str!("phrases/bulk.txt")),
    (Topic::Notice, include_str!("phrases/notice.txt")),
    (Topic::Meeting, include_str!("phrases/meeting.txt")),
    (Topic::Time, include_str!("phrases/time.txt")),
    (Topic::Automatic, include_str!("phrases/automatic.txt")),
    (Topic::Form, include_str!("phrases/form.txt")),
    (Topic::Praise, include_str!("phrases/praise.txt")),
    (Topic::Fault, include_str!("phrases/fault.txt")),
    (Topic::Pitch, include_str!("phrases/pitch.txt")),
    (Topic::Obligation, include_str!("phrases/obligation.txt")),
    (Topic::Absence, include_str!("phrases/absence.txt")),
    (Topic::Dispute, include_str!("phrases/dispute.txt")),
    (Topic::Request, include_str!("phrases/request.txt")),
    (Topic::Duty, include_str!("phrases/duty.txt")),
    (Topic::Private, include_str!("phrases/private.txt")),
    (Topic::Supplier, include_str!("phrases/supplier.txt")),
    (Topic::Routine, include_str!("phrases/routine.txt")),
    (Topic::Settled, include_str!("phrases/settled.txt")),
];

#[derive(Clone, Copy)]
struct Rule {
    /// The number of patterns up to the end of its line, which also tells the lines of all files apart.
    end: usize,
    topic: Topic,
    weight: f64,
}

/// The automaton, and the rules in the order of its patterns.
#[expect(clippy::expect_used, reason = "the files are constants, and every triage test loads them")]
static TABLE: LazyLock<(AhoCorasick, Vec<Rule>)> = LazyLock::new(|| {
    let lines = FILES.iter().flat_map(|(topic, file)| file.lines().map(|line| (*topic, line)));
    let (mut patterns, mut rules) = (Vec::new(), Vec::new());
    for (topic, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        let (weight, pattern) = line.split_once(' ').expect("a weight and a pattern");
        for phrase in expand(&mut pattern.chars()) {
            let mut words = Words::new();
            words.push(&phrase);
            if phrase.ends_with('*') {
                words.text.pop();
            }
            patterns.push(words.text);
        }
        rules.push(Rule { end: patterns.len(), topic, weight: weight.parse().expect("a weight") });
    }
    (AhoCorasick::new(patterns).expect("an automaton of modest size"), rules)
});

/// Every phrase of the pattern, up to its closing bracket.
fn expand(pattern: &mut Chars) -> Vec<String> {
    let (mut done, mut open) = (Vec::new(), vec![String::new()]);
    while let Some(c) = pattern.next() {
        match c {
            ')' => break,
            '|' => done.append(&mut std::mem::replace(&mut open, vec![String::new()])),
            '(' => {
                let endings = expand(pattern);
                open = open.iter().flat_map(|start| endings.iter().map(move |end| format!("{start}{end}"))).collect();
            }
            c => open.iter_mut().for_each(|phrase| phrase.push(c)),
        }
    }
    done.append(&mut open);
    done
}

/// Text reduced to lower-case words, each between single spaces. A Chinese character is a word.
struct Words {
    text: String,
    /// For each word, where it starts here and in the source.
    starts: Vec<(usize, usize)>,
}

impl Words {
    fn new() -> Self {
        Self { text: " ".into(), starts: Vec::new() }
    }

    fn push(&mut self, source: &str) {
        self.text.reserve(source.len() + 2);
        self.starts.reserve(source.len() / 4);
        let mut chars = source.char_indices().peekable();
        while let Some((at, c)) = chars.next() {
            let start = self.text.len();
            if let Some(end) = end_of_code(source.as_bytes(), at) {
                self.text.push('0');
                while chars.next_if(|&(next, _)| next < end).is_some() {}
            } else if is_letter(c) {
                let end = at + push_word(&mut self.text, source.get(at..).unwrap_or_default());
                while chars.next_if(|&(next, _)| next < end).is_some() {}
            } else {
                self.text.push(match c {
                    '0'..='9' => {
                        let inner = |at: usize| source.as_bytes().get(at + 1).is_some_and(u8::is_ascii_digit);
                        let goes_on = |&(at, c): &(usize, char)| c.is_ascii_digit() || ".,".contains(c) && inner(at);
                        while chars.next_if(goes_on).is_some() {}
                        '0'
                    }
                    '$' | '£' | '€' | '¥' | '￥' => '$',
                    '%' | '％' => '%',
                    ':' if self.text.ends_with("0 ") && chars.peek().is_some_and(|(_, c)| c.is_ascii_digit()) => ':',
                    '.' | '!' | '?' if chars.peek().is_none_or(|(_, c)| !c.is_ascii_alphanumeric()) => '.',
                    '。' | '！' | '？' => '.',
                    '，' | '；' => ',',
                    c if c.is_alphabetic() => c,
                    _ => continue,
                });
            }
            self.starts.push((start, at));
            self.text.push(' ');
        }
    }

    /// Where in the source the first word at or after `at` starts.
    fn source_offset(&self, at: usize) -> Option<usize> {
        self.starts.get(self.starts.partition_point(|&(start, _)| start < at)).map(|&(_, source)| source)
    }
}

/// Where a code ends that starts at `at`, such as a hash or a tracking number. It counts as a number, or the pieces of
/// "5a456ab54002" would be words, and "ab 54002" a German deadline.
fn end_of_code(text: &[u8], at: usize) -> Option<usize> {
    let (before, rest) = text.split_at_checked(at)?;
    if before.last().is_some_and(u8::is_ascii_alphanumeric) {
        return None;
    }
    let run = rest.split(|byte| !byte.is_ascii_alphanumeric()).next().filter(|run| run.len() >= 8)?;
    let changes = run.iter().zip(run.iter().skip(1)).filter(|(a, b)| a.is_ascii_digit() != b.is_ascii_digit()).count();
    let is_hexadecimal = changes > 0 && run.iter().all(u8::is_ascii_hexdigit);
    (is_hexadecimal || changes >= 3).then_some(at + run.len())
}

fn ends_in_negation(words: &str) -> bool {
    NEGATIONS.split(',').any(|negation| words.strip_suffix(negation).is_some_and(|rest| rest.ends_with(' ')))
}

/// The rules that a text matches, each with the text's own words.
pub struct Matches<'a> {
    found: Vec<(Rule, &'a str)>,
    /// How many of them are in the first text.
    in_subject: usize,
}

impl<'a> Matches<'a> {
    /// The first text is the subject.
    pub fn find(texts: &[&'a str]) -> Self {
        let (automaton, rules) = &*TABLE;
        let mut matches: Vec<(Rule, &str)> = Vec::new();
        let mut in_subject = 0;
        for (number, source) in texts.iter().enumerate().filter(|(_, source)| !source.is_empty()) {
            let mut words = Words::new();
            words.text.push_str(". ");
            words.push(source);
            words.text.push_str(". ");
            for found in automaton.find_overlapping_iter(&words.text) {
                let line = rules.partition_point(|rule| rule.end <= found.pattern().as_usize());
                let Some(&rule) = rules.get(line) else { continue };
                let before = words.text.get(..found.start()).unwrap_or_default();
                let negatable = matches!(rule.topic, Topic::Grievance | Topic::Meeting | Topic::Praise | Topic::Fault);
                if matches.iter().any(|(known, _)| known.end == rule.end) || negatable && ends_in_negation(before) {
                    continue;
                }
                let offset = |at| words.source_offset(at).unwrap_or(source.len());
                matches.push((rule, source.get(offset(found.start())..offset(found.end())).unwrap_or_default()));
            }
            if number == 0 {
                in_subject = matches.len();
            }
        }
        Self { found: matches, in_subject }
    }

    /// Adds what the end of a long text says of mailings and promotions.
    pub fn with_footer(mut self, footer: &'a str) -> Self {
        let mut found = Self::find(&[footer]).found;
        found.retain(|(rule, _)| {
            matches!(rule.topic, Topic::Bulk | Topic::Promotion)
                && self.found.iter().all(|(known, _)| known.end != rule.end)
        });
        self.found.append(&mut found);
        self
    }

    pub fn score(&self, topic: Topic) -> f64 {
        self.found.iter().filter(|(rule, _)| rule.topic == topic).map(|(rule, _)| rule.weight).sum()
    }

    pub fn subject_score(&self, topic: Topic) -> f64 {
        let in_subject = self.found.iter().take(self.in_subject);
        in_subject.filter(|(rule, _)| rule.topic == topic).map(|(rule, _)| rule.weight).sum()
    }

    /// The weightiest phrases of a topic, for a reason's text.
    pub fn quotes(&self, topic: Topic) -> String {
        let mut found: Vec<_> =
            self.found.iter().filter(|(rule, _)| rule.topic == topic && rule.weight > 0.0).collect();
        found.sort_by(|a, b| b.0.weight.total_cmp(&a.0.weight));
        let mut quotes: Vec<&str> = Vec::new();
        for (_, words) in found {
            let words = words.trim_matches(|c: char| !c.is_alphanumeric() && !"$£€¥%".contains(c));
            if quotes.len() < MAX_QUOTES && !quotes.iter().any(|quote| quote.contains(words)) {
                quotes.push(words);
            }
        }
        let quote = |words: &&str| format!("“{}”", text::one_line(words, MAX_QUOTE_CHARS));
        quotes.iter().map(quote).collect::<Vec<_>>().join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_expands_to_every_choice() {
        assert_eq!(expand(&mut "a(b|(c|d)e|)|f".chars()), ["ab", "ace", "ade", "a", "f"]);
    }

    #[test]
    fn every_line_has_balanced_brackets_and_no_empty_phrase() {
        for line in FILES.iter().flat_map(|(_, file)| file.lines()).filter(|line| !line.starts_with('#')) {
            let Some((_, pattern)) = line.split_once(' ') else { continue };
            assert_eq!(pattern.matches('(').count(), pattern.matches(')').count(), "{line}");
            assert!(expand(&mut pattern.chars()).iter().all(|phrase| !phrase.trim().is_empty()), "{line}");
        }
    }

    #[test]
    fn the_pieces_of_a_code_are_no_words() {
        let is_a_duty = |text| Matches::find(&[text]).score(Topic::Duty) > 0.0;
        assert!(is_a_duty("Gültig ab 1. März"));
        for code in ["ref 5a456ab54002", "ref 1234567890ab-3", "ab1234567890", "Code X7ab9Q2z"] {
            assert!(!is_a_duty(code), "{code}");
        }
    }

    #[test]
    fn phrases_match_whole_words_and_are_quoted_as_written() {
        assert_eq!(Matches::find(&["Now 12.5% OFF, today"]).quotes(Topic::Promotion), "“12.5% OFF”");
        assert!(Matches::find(&["a 12% offset"]).quotes(Topic::Promotion).is_empty());
    }

    #[test]
    fn a_stem_matches_any_ending_with_or_without_accents_but_not_after_a_negation() {
        let grievance = |text| Matches::find(&[text]).quotes(Topic::Grievance);
        assert_eq!(grievance("Sehr enttäuschend."), "“enttäuschend”");
        assert_eq!(grievance("PESSIMO"), "“PESSIMO”");
        assert_eq!(grievance("Ich wurde nie enttäuscht."), "");
    }
}
