//! Finds the weighted phrases of `phrases/*.txt` in a text, all in one pass.
//!
//! A line is a weight and a pattern, in which `a|b` is a choice and brackets group. Case, apostrophes and most
//! punctuation are ignored, `0` stands for any number, `$` for any currency sign, and `.` for a sentence's edge.
//! A line counts once, however often it matches.

use std::str::Chars;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use crate::text;

const MAX_QUOTES: usize = 3;
const MAX_QUOTE_CHARS: usize = 60;
/// A phrase does not count straight after one of these.
const NEGATIONS: [&str; 14] = [
    " not",
    " no",
    " never",
    " isnt",
    " wasnt",
    " without",
    " if",
    " if you are",
    " if youre",
    " 不",
    " 没",
    " 没 有",
    " 无",
    " 不 会",
];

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
}

const FILES: [(Topic, &str); 13] = [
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
        let mut chars = source.char_indices().peekable();
        while let Some((at, c)) = chars.next() {
            let start = self.text.len();
            if is_letter(c) {
                self.text.extend(c.to_lowercase());
                while let Some((_, c)) = chars.next_if(|&(_, c)| is_letter(c) || matches!(c, '\'' | '’')) {
                    if c.is_ascii_alphabetic() {
                        self.text.push(c.to_ascii_lowercase());
                    } else if is_letter(c) {
                        self.text.extend(c.to_lowercase());
                    }
                }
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

/// A letter of a script that puts spaces between words.
fn is_letter(c: char) -> bool {
    c.is_ascii_alphabetic() || ('\u{c0}'..'\u{2000}').contains(&c) && c.is_alphabetic()
}

/// The rules that a text matches, each with the text's own words.
pub struct Matches<'a>(Vec<(Rule, &'a str)>);

impl<'a> Matches<'a> {
    pub fn find(texts: &[&'a str]) -> Self {
        let (automaton, rules) = &*TABLE;
        let mut matches: Vec<(Rule, &str)> = Vec::new();
        for source in texts.iter().filter(|source| !source.is_empty()) {
            let mut words = Words::new();
            words.text.push_str(". ");
            words.push(source);
            words.text.push_str(". ");
            for found in automaton.find_overlapping_iter(&words.text) {
                let line = rules.partition_point(|rule| rule.end <= found.pattern().as_usize());
                let Some(&rule) = rules.get(line) else { continue };
                let before = words.text.get(..found.start()).unwrap_or_default();
                let negatable = matches!(rule.topic, Topic::Grievance | Topic::Meeting | Topic::Praise | Topic::Fault);
                if matches.iter().any(|(known, _)| known.end == rule.end)
                    || negatable && NEGATIONS.iter().any(|negation| before.ends_with(negation))
                {
                    continue;
                }
                let offset = |at| words.source_offset(at).unwrap_or(source.len());
                matches.push((rule, source.get(offset(found.start())..offset(found.end())).unwrap_or_default()));
            }
        }
        Self(matches)
    }

    /// Adds what the end of a long text says of mailings and promotions.
    pub fn with_footer(mut self, footer: &'a str) -> Self {
        let mut found = Self::find(&[footer]).0;
        found.retain(|(rule, _)| {
            matches!(rule.topic, Topic::Bulk | Topic::Promotion)
                && self.0.iter().all(|(known, _)| known.end != rule.end)
        });
        self.0.append(&mut found);
        self
    }

    pub fn score(&self, topic: Topic) -> f64 {
        self.0.iter().filter(|(rule, _)| rule.topic == topic).map(|(rule, _)| rule.weight).sum()
    }

    /// The weightiest phrases of a topic, for a reason's text.
    pub fn quotes(&self, topic: Topic) -> String {
        let mut found: Vec<_> = self.0.iter().filter(|(rule, _)| rule.topic == topic && rule.weight > 0.0).collect();
        found.sort_by(|a, b| b.0.weight.total_cmp(&a.0.weight));
        let quote = |(_, words): &(Rule, &str)| {
            let words = words.trim_matches(|c: char| !c.is_alphanumeric() && !"$£€¥%".contains(c));
            format!("“{}”", text::one_line(words, MAX_QUOTE_CHARS))
        };
        found.into_iter().take(MAX_QUOTES).map(quote).collect::<Vec<_>>().join(", ")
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
    fn phrases_match_whole_words_and_are_quoted_as_written() {
        assert_eq!(Matches::find(&["Now 12.5% OFF, today"]).quotes(Topic::Promotion), "“12.5% OFF”");
        assert!(Matches::find(&["a 12% offset"]).quotes(Topic::Promotion).is_empty());
    }
}
