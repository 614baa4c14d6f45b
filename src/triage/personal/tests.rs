use super::*;
use crate::domain::message::Message;
use crate::domain::person::Person;
use crate::domain::verdict::Verdict;
use crate::mail;
use crate::triage::{self, Context};

const PERSON: &str = "From: kim@example.org\n";
const SHOP: &str = "From: news@example.net\nList-Unsubscribe: <https://example.net/u>\n";
const COMPLAINT: &str = "My kettle arrived broken and nobody answers. This is unacceptable, I want a refund.";
const DIARY: &str = "Notes from the allotment: the beans are up, the shed has a roof again, and the frogs are back.";

fn message(headers: &str, body: &str) -> Message {
    mail::parse(format!("{headers}\n{body}\n").as_bytes()).unwrap()
}

fn verdict(personal: Option<&Personal>, headers: &str, body: &str) -> Verdict {
    triage::classify(&message(headers, body), &Context { personal, ..Context::plain(&Person::sample()) })
}

fn example(headers: &str, body: &str, lesson: Lesson) -> Example {
    let (features, shipped) = triage::features(&message(headers, body), &Person::sample()).unwrap();
    Example { inputs: Inputs::of(&features), shipped: shipped.chances, lesson }
}

#[test]
fn one_correction_decides_the_same_mail_and_no_other() {
    let report =
        "Here are today's notes from greenhouse 4: we watered the beans, sowed the lettuce and tidied the shed.";
    assert_eq!(verdict(None, PERSON, report).label, Label::Other);
    let personal = Personal::fit(&[example(PERSON, report, Lesson::Is(Label::Complaint))]);

    let next = verdict(personal.as_ref(), PERSON, &report.replace("beans", "peas"));
    assert!(next.escalate && next.has(Signal::Learned) && next.model.unwrap().contains(", personal "));
    assert_eq!(next.chances, verdict(None, PERSON, &report.replace("beans", "peas")).chances);
    for text in [DIARY, "Thank you, the scarf is lovely!", "When does the shop open on Saturday?"] {
        assert_eq!(verdict(personal.as_ref(), PERSON, text).label, Label::Other, "{text}");
    }
}

#[test]
fn a_clear_complaint_is_silenced_only_by_several_corrections_of_the_same_mail() {
    let escalates = |corrections, text| {
        let personal = Personal::fit(&vec![example(PERSON, COMPLAINT, Lesson::Is(Label::Other)); corrections]);
        verdict(personal.as_ref(), PERSON, text).escalate
    };
    assert_eq!([1, 2].map(|corrections| escalates(corrections, COMPLAINT)), [true, false]);
    assert!(escalates(200, "The lamp you sent is damaged, and your support ignores me. I am very disappointed."));
}

#[test]
fn many_examples_teach_what_a_mailboxs_mail_is_like() {
    let places = ["hall", "kitchen", "garden", "cellar", "attic", "garage", "porch", "studio"];
    let mut examples = Vec::new();
    for (place, day) in places.iter().flat_map(|place| ["Monday", "Friday", "Sunday"].map(|day| (place, day))) {
        let fault = format!("Greenhouse notes for {day}: we saw aphids on the beans in the {place}.");
        examples.push(example(PERSON, &fault, Lesson::Is(Label::Complaint)));
        let remark = format!("We painted the {place} on {day}, and the colour is right.");
        examples.extend(vec![example(PERSON, &remark, Lesson::Probably(Label::Other)); 3]);
    }
    let (personal, unlike) = (Personal::fit(&examples), "Greenhouse notes for last night: we saw aphids on the peas.");
    assert_eq!([None, personal.as_ref()].map(|it| verdict(it, PERSON, unlike).escalate), [false, true]);
    assert!(!verdict(personal.as_ref(), PERSON, "We painted our bedroom last night.").escalate);
}

#[test]
fn mail_that_was_kept_teaches_only_that_it_is_no_marketing() {
    let sale = "Flash sale! 40% off all seeds this weekend only. Shop now and save with code SPRING.";
    assert!(verdict(None, SHOP, sale).archive);
    let personal = Personal::fit(&vec![example(SHOP, sale, Lesson::NotMarketing); 30]);
    assert!(!verdict(personal.as_ref(), SHOP, sale).archive);
    assert!(verdict(personal.as_ref(), PERSON, COMPLAINT).escalate);
}

#[test]
fn nothing_that_is_taught_overrides_a_protection() {
    let taught = |headers: &str, body, label| {
        let personal = Personal::fit(&vec![example(headers, body, Lesson::Is(label)); 100]);
        verdict(personal.as_ref(), headers, body)
    };
    assert!(taught(SHOP, DIARY, Label::Marketing).archive);
    let typed = taught(PERSON, DIARY, Label::Marketing);
    assert!(!typed.archive && typed.is_owed_an_answer());
    assert!(!taught(&format!("{SHOP}In-Reply-To: <1@example.com>\n"), DIARY, Label::Marketing).archive);
    assert!(!taught(SHOP, "We are recalling one batch.", Label::Marketing).archive);
    assert!(!taught(SHOP, "Order number 88213", Label::Marketing).archive);
    assert_ne!(taught(SHOP, DIARY, Label::Meeting).label, Label::Meeting);
}

#[test]
fn what_is_stored_reads_back_and_damage_is_refused() {
    let example = example(PERSON, DIARY, Lesson::Is(Label::Meeting));
    assert_eq!(Inputs::from_bytes(&example.inputs.to_bytes()).as_ref(), Some(&example.inputs));
    assert_eq!(Inputs::from_bytes(&[]), None);
    let personal = Personal::fit(&[example]).unwrap();
    assert_eq!(Personal::from_bytes(personal.bytes()[1..].into()), None);
    assert_eq!(Personal::from_bytes(personal.bytes().into()), Some(personal));
}
