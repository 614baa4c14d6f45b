//! Scores, as text. Each table has a column for each stage.

use std::collections::BTreeSet;

use postroom::validation::{Author, Label, Verdict};

use crate::data::{Origin, Sample};

const LABELS: [Label; 4] = [Label::Meeting, Label::Complaint, Label::Marketing, Label::Other];
/// The sources whose messages labelled `other` are ordinary personal and list mail.
const PERSONAL: [&str; 6] =
    ["spamassassin-easy-ham", "enron-berkeley", "ccert", "openbmc-list", "asakusarb-list", "list-meetings"];
/// The languages of the scoring sources whose corpus states none.
const LANGUAGES: [(&str, &str); 4] =
    [("twitter-complaints", "en"), ("openbmc-list", "en"), ("zh-shopping-reviews", "zh"), ("ccert", "zh")];
/// A label counts towards the macro-F1 if the whole set has 20 messages of it. The reserve is a third of its set.
const MIN_MESSAGES: usize = 20 / 3;

/// A message, and what a model that was not trained on its source made of it.
pub struct Outcome<'a> {
    pub sample: &'a Sample,
    pub verdict: Verdict,
    /// The probabilities of `complaint` and `marketing`, before any protection.
    pub chances: [f32; 2],
}

type Among<'a> = &'a dyn Fn(&Sample) -> bool;

pub struct Report<'a>(pub Vec<(&'static str, Vec<Outcome<'a>>)>);

impl Report<'_> {
    /// The targets, on the sources that nothing was trained on.
    pub fn targets(&self) {
        let scoring = |sample: &Sample| sample.fold.is_none();
        let in_dev = |sample: &Sample| matches!(&sample.origin, Origin::Corpus { name, .. } if name == "dev");
        let is_new = |sample: &Sample| matches!(sample.origin, Origin::Corpus { language: Some(_), .. });
        self.heading("Sources that nothing was trained on");
        self.macro_f1("Macro-F1, sources in nine languages", &is_new);
        self.macro_f1("Macro-F1, dev: its scoring sources", &|sample| in_dev(sample) && scoring(sample));
        self.macro_f1("Macro-F1, dev: all, each source left out", &in_dev);
        self.actions(&scoring);
        let languages: BTreeSet<_> = self.samples().filter(|sample| scoring(sample)).filter_map(language).collect();
        for name in languages {
            let spoken = |sample: &Sample| scoring(sample) && language(sample) == Some(name);
            self.escalations(&format!("{name}: "), &spoken);
        }
        let reserved = |sample: &Sample| matches!(sample.origin, Origin::Corpus { reserved: true, .. });
        if self.samples().any(reserved) {
            self.heading("The reserve alone");
            self.macro_f1("Macro-F1", &reserved);
            self.actions(&reserved);
        }
        self.heading("Matrices: meeting, complaint, marketing, other");
        self.matrix("nine languages", &is_new);
        self.matrix("dev's scoring sources", &|sample| in_dev(sample) && scoring(sample));
    }

    /// Cross-validation on the training data, from which the thresholds are chosen.
    pub fn cross_validation(&self) {
        let real = |sample: &Sample| sample.fold.is_some() && !sample.is_written();
        for (title, among) in [("Real training sources", &real as Among), ("Written messages", &Sample::is_written)] {
            self.heading(&format!("{title}, each left out"));
            self.macro_f1("Macro-F1", among);
            self.actions(among);
            for bar in [0.3, 0.4, 0.5, 0.6, 0.7] {
                for (name, is_complaint) in [("complaints", true), ("others", false)] {
                    let among = |sample: &Sample| among(sample) && (sample.label == Label::Complaint) == is_complaint;
                    self.rate(&format!("`complaint` reaches {bar}: {name}"), &among, |it| it.chances[0] >= bar);
                }
            }
            for bar in [0.8, 0.9, 0.95] {
                for (name, is_marketing) in [("marketing", true), ("others", false)] {
                    let among = |it: &Sample| {
                        among(it) && has_bulk_headers(it) && (it.label == Label::Marketing) == is_marketing
                    };
                    self.rate(&format!("`marketing` reaches {bar}: bulk {name}"), &among, |it| it.chances[1] >= bar);
                }
            }
        }
        let of_kinds = |kinds: &'static [&str]| move |it: &Sample| it.is_written() && kinds.contains(&&*it.source);
        self.rate("Obligations archived", &of_kinds(&["obligation"]), |it| it.verdict.archive);
        for (name, kinds) in
            [("Pitches", &["pitch"]), ("Confirmations", &["confirmation"]), ("Cancellations", &["cancellation"])]
        {
            self.rate(&format!("{name} taken for a meeting"), &of_kinds(kinds), |it| {
                it.verdict.label == Label::Meeting
            });
        }
        self.rate("Pitches escalated", &of_kinds(&["pitch"]), |it| it.verdict.escalate);
        for (name, kinds) in [("Pitches", &["pitch"]), ("Thanks", &["thanks"]), ("Absence replies", &["absence"])] {
            self.rate(&format!("{name} owed no answer"), &of_kinds(kinds), |it| !it.verdict.is_owed_an_answer());
        }
        let is_mistaken = |it: &Outcome| matches!(it.verdict.author, Author::Thanks | Author::Pitch);
        self.rate("Questions taken for thanks or a pitch", &of_kinds(&["question"]), is_mistaken);
        let sources: BTreeSet<_> = self.samples().filter(|it| it.fold.is_some()).map(|it| &it.source).collect();
        self.heading("Matrices: meeting, complaint, marketing, other");
        sources.into_iter().for_each(|source| self.matrix(source, &|sample| sample.source == *source));
    }

    fn actions(&self, among: Among) {
        self.escalations("", among);
        let personal = |it: &Sample| among(it) && it.label == Label::Other && PERSONAL.contains(&&*it.source);
        self.rate("Personal and list mail escalated", &personal, |it| it.verdict.escalate);
        self.rate("Wrongly archived", &|it| among(it) && it.label != Label::Marketing, |it| it.verdict.archive);
        let marked = |it: &Sample| among(it) && it.label == Label::Marketing && has_bulk_headers(it);
        self.rate("Marketing with bulk headers archived", &marked, |it| it.verdict.archive);
    }

    fn escalations(&self, prefix: &str, among: Among) {
        for (name, is_complaint) in [("Complaints", true), ("Other mail", false)] {
            let among = |sample: &Sample| among(sample) && (sample.label == Label::Complaint) == is_complaint;
            self.rate(&format!("{prefix}{name} escalated"), &among, |it| it.verdict.escalate);
        }
    }

    fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.0[0].1.iter().map(|outcome| outcome.sample)
    }

    fn heading(&self, title: &str) {
        println!("\n{title:<48}{}", self.0.iter().map(|(stage, _)| format!("{stage:>24}")).collect::<String>());
    }

    /// Prints nothing if no message is `among` them.
    fn row(&self, title: &str, among: Among, cell: impl Fn(&[&Outcome]) -> String) {
        if self.samples().any(among) {
            let cell = |outcomes: &[Outcome]| cell(&outcomes.iter().filter(|it| among(it.sample)).collect::<Vec<_>>());
            let cells: String = self.0.iter().map(|(_, outcomes)| format!("{:>24}", cell(outcomes))).collect();
            println!("  {title:<46}{cells}");
        }
    }

    fn rate(&self, title: &str, among: Among, did: impl Fn(&Outcome) -> bool) {
        self.row(title, among, |outcomes| {
            let (part, whole) = (outcomes.iter().filter(|outcome| did(outcome)).count(), outcomes.len());
            format!("{part}/{whole} {:>5.1}%", 100.0 * part as f64 / whole as f64)
        });
    }

    fn macro_f1(&self, title: &str, among: Among) {
        self.row(title, among, |outcomes| {
            let scores: Vec<_> = LABELS.into_iter().filter_map(|label| f1(label, outcomes)).collect();
            format!("{:.3}", scores.iter().sum::<f64>() / scores.len().max(1) as f64)
        });
    }

    /// A row for each true label, with the count of each verdict.
    fn matrix(&self, title: &str, among: Among) {
        for truth in LABELS {
            self.row(&format!("{title} {truth}"), &|sample| among(sample) && sample.label == truth, |outcomes| {
                let count = |label| outcomes.iter().filter(|outcome| outcome.verdict.label == label).count();
                LABELS.map(|label| format!("{:>5}", count(label))).concat()
            });
        }
    }
}

fn f1(label: Label, outcomes: &[&Outcome]) -> Option<f64> {
    let labelled = outcomes.iter().filter(|outcome| outcome.sample.label == label).count();
    let given: Vec<_> = outcomes.iter().filter(|outcome| outcome.verdict.label == label).collect();
    let right = given.iter().filter(|outcome| outcome.sample.label == label).count();
    (labelled >= MIN_MESSAGES).then(|| 2.0 * right as f64 / (labelled + given.len()) as f64)
}

fn has_bulk_headers(sample: &Sample) -> bool {
    sample.message.mail.as_ref().is_some_and(|mail| !mail.bulk_headers.is_empty() && !mail.discussion)
}

fn language(sample: &Sample) -> Option<&str> {
    let Origin::Corpus { language, .. } = &sample.origin else { return None };
    language.as_deref().or(LANGUAGES.iter().find(|(source, _)| *source == sample.source).map(|(_, language)| *language))
}
