//! What the personal model gains: a mailbox's first mails are corrected, and its later ones are scored.
//!
//! No public corpus is one person's mailbox, so each of these is made of several sources, in a random order.

use postroom::validation::{Example, Inputs, Lesson, Personal, Verdict, taught_verdict};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use crate::data::Sample;
use crate::report::Outcome;
use crate::train::Models;

const FIRST: usize = 200;
const ORDERS: u64 = 5;

/// The sources of three mailboxes on which the personal model's settings were chosen.
const TUNING: [&[&str]; 3] = [
    &["cfpb", "banking77", "markup-gmail", "parakweet", "carrier-notices"],
    &["nhtsa", "enron-berkeley", "spamassassin-hard-ham", "spamassassin-spam", "spamassassin-easy-ham"],
    &["recognizers-text", "devise-i18n", "django-allauth", "banorte-notices", "cfpb", "enron-berkeley"],
];
/// Two mailboxes of sources that nothing was fitted to. All the other such sources make a third.
const ENGLISH: &[&str] = &["twitter-complaints", "openbmc-list", "list-meetings", "list-adverts", "fixtures"];
const CHINESE: &[&str] = &["zh-shopping-reviews", "ccert"];

/// `stages` has each stage's outcomes: first the built-in model's, and then the encoder's.
pub fn print(stages: &[(&str, Vec<Outcome>)], models: &Models, tuning: bool) {
    let of = |sources: &[&str], sample: &Sample| !sample.is_written() && sources.contains(&&*sample.source);
    let mailbox_of = |number: usize, sample: &Sample| match number {
        _ if tuning => of(TUNING[number], sample),
        0 => of(ENGLISH, sample),
        1 => of(CHINESE, sample),
        _ => sample.fold.is_none() && !of(ENGLISH, sample) && !of(CHINESE, sample),
    };
    let names = if tuning { ["first", "second", "third"] } else { ["English", "Chinese", "other languages"] };
    let heading = format!("Errors after the first {FIRST} were corrected");
    println!("\n{heading:<48}{}", stages.iter().map(|(stage, _)| format!("{stage:>24}")).collect::<String>());
    for (title, all_read) in [("All mailboxes", true), ("From the corrections alone", false)] {
        let of_stage = |(stage, (_, outcomes)): (usize, &(&str, Vec<Outcome>))| {
            [0, 1, 2].map(|number| {
                let mailbox = outcomes.iter().filter(|it| mailbox_of(number, it.sample)).collect();
                errors(mailbox, models, stage > 0, all_read)
            })
        };
        let errors: Vec<_> = stages.iter().enumerate().map(of_stage).collect();
        row(title, errors.iter().map(|each| [0, 1].map(|at| each.iter().map(|errors| errors[at]).sum())));
        for (number, name) in names.iter().enumerate().filter(|_| all_read) {
            row(&format!("  {name}"), errors.iter().map(|each| each[number]));
        }
    }
}

fn row(title: &str, cells: impl Iterator<Item = [f64; 2]>) {
    let cell = |[before, after]: [f64; 2]| {
        format!("{:>24}", format!("{before:.0} to {after:.0} {:>+5.1}%", 100.0 * (after / before.max(1.0) - 1.0)))
    };
    println!("  {title:<46}{}", cells.map(cell).collect::<String>());
}

/// The wrong labels among the later mails without and with the personal model, as the mean of several orders.
fn errors(mut mailbox: Vec<&Outcome>, models: &Models, with_encoder: bool, all_read: bool) -> [f64; 2] {
    let mut wrong = [0; 2];
    for seed in 0..ORDERS {
        mailbox.shuffle(&mut Xoshiro256PlusPlus::seed_from_u64(seed));
        let (first, later) = mailbox.split_at(FIRST.min(mailbox.len()));
        let personal = Personal::fit(&first.iter().filter_map(|it| example(it, all_read)).collect::<Vec<_>>());
        for Outcome { sample, verdict, .. } in later {
            let (model, vector) = (models.stranger_to(sample), sample.vector.as_deref().filter(|_| with_encoder));
            let taught = taught_verdict(&sample.message, sample.owner(), (model, personal.as_ref()), vector);
            wrong[0] += u32::from(verdict.label != sample.label);
            wrong[1] += u32::from(taught.label != sample.label);
        }
    }
    wrong.map(|wrong| f64::from(wrong) / ORDERS as f64)
}

/// As in the product, a mail that was rightly archived teaches nothing.
fn example(Outcome { sample, verdict, .. }: &Outcome, all_read: bool) -> Option<Example> {
    let lesson = match *verdict {
        Verdict { label, .. } if label != sample.label => Lesson::Is(sample.label),
        Verdict { label, archive: false, .. } if all_read => Lesson::Probably(label),
        _ => return None,
    };
    Some(Example { inputs: Inputs::of(sample.features.as_ref()?), shipped: verdict.chances?, lesson })
}
