//! Scores, as text.

use std::collections::BTreeSet;

use postroom::validation::{LABELS, Label, Verdict};

use crate::data::{PERSONAL, SCORING, Sample};

/// A real message, and the verdict of a judge that was not trained on its source.
pub struct Outcome<'a> {
    pub sample: &'a Sample,
    pub verdict: Verdict,
}

impl Outcome<'_> {
    fn truth(&self) -> Label {
        LABELS[self.sample.label]
    }
}

pub fn print(title: &str, outcomes: &[Outcome]) {
    let (scoring, others): (Vec<_>, Vec<_>) = outcomes.iter().partition(|o| SCORING.contains(&&*o.sample.source));
    let all: Vec<_> = outcomes.iter().collect();
    println!("\n== {title} ==\n");
    println!(
        "{:<24}{:>9}{:>20}{:>20}{:>20}",
        "", "macro-F1", "marketing archived", "other archived", "personal escalated"
    );
    figures("scoring sources, pooled", &scoring);
    figures("other sources, pooled", &others);
    figures("all sources, pooled", &all);
    let sources: BTreeSet<_> = outcomes.iter().map(|outcome| &outcome.sample.source).collect();
    let of = |source: &String| all.iter().copied().filter(|o| o.sample.source == *source).collect::<Vec<_>>();
    sources.iter().for_each(|source| figures(source, &of(source)));

    println!("\n{:<24}{:<10}{}{:>7}", "", "", LABELS.map(|label| format!("{:>10}", name(label))).concat(), "F1");
    matrix("scoring sources, pooled", &scoring);
    matrix("other sources, pooled", &others);
    sources.iter().for_each(|source| matrix(source, &of(source)));

    println!("\nconfidence    messages  mean stated  right");
    for (from, to) in [(0.0, 0.5), (0.5, 0.7), (0.7, 0.85), (0.85, 0.95), (0.95, 1.0)] {
        let band: Vec<_> = all.iter().filter(|outcome| (from..to).contains(&outcome.verdict.confidence)).collect();
        let stated = band.iter().map(|outcome| outcome.verdict.confidence).sum::<f64>() / band.len().max(1) as f64;
        let right = ratio(band.iter().filter(|outcome| outcome.verdict.label == outcome.truth()).count(), band.len());
        println!("{from:.2} to {to:.2}{:>10}{stated:>13.2}{right:>7.2}", band.len());
    }
}

/// A source that lacks a label gets the mean over those that it has.
fn figures(title: &str, outcomes: &[&Outcome]) {
    let scores: Vec<_> = LABELS.into_iter().filter_map(|label| f1(label, outcomes)).collect();
    let rate = |among: fn(&Outcome) -> bool, did: fn(&Verdict) -> bool| {
        let among: Vec<_> = outcomes.iter().filter(|outcome| among(outcome)).collect();
        let (part, whole) = (among.iter().filter(|outcome| did(&outcome.verdict)).count(), among.len());
        if whole == 0 { "-".into() } else { format!("{part}/{whole} {:>5.1}%", 100.0 * ratio(part, whole)) }
    };
    println!(
        "{title:<24}{:>9.3}{:>20}{:>20}{:>20}",
        scores.iter().sum::<f64>() / scores.len().max(1) as f64,
        rate(|o| o.truth() == Label::Marketing, |verdict| verdict.archive),
        rate(|o| o.truth() != Label::Marketing, |verdict| verdict.archive),
        rate(|o| o.truth() == Label::Other && PERSONAL.contains(&&*o.sample.source), |verdict| verdict.escalate),
    );
}

/// Rows are the corpus's labels, and columns the verdicts.
fn matrix(mut title: &str, outcomes: &[&Outcome]) {
    for truth in LABELS {
        let Some(f1) = f1(truth, outcomes) else { continue };
        let cell = |label| outcomes.iter().filter(|o| o.truth() == truth && o.verdict.label == label).count();
        println!(
            "{title:<24}{:<10}{}{f1:>7.3}",
            name(truth),
            LABELS.map(|label| format!("{:>10}", cell(label))).concat()
        );
        title = "";
    }
}

fn f1(label: Label, outcomes: &[&Outcome]) -> Option<f64> {
    let labelled = outcomes.iter().filter(|outcome| outcome.truth() == label).count();
    let given: Vec<_> = outcomes.iter().filter(|outcome| outcome.verdict.label == label).collect();
    let right = given.iter().filter(|outcome| outcome.truth() == label).count();
    (labelled > 0).then(|| ratio(2 * right, labelled + given.len()))
}

fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

fn name(label: Label) -> String {
    format!("{label:?}").to_lowercase()
}
