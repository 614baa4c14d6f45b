//! Whoever writes, and in whatever script, nothing of theirs reaches the ledger or a bundle.

use chrono::Weekday;
use proptest::collection::vec;
use proptest::prelude::{Strategy, proptest};
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use crate::evidence::disguises;
use crate::support::calendar::{Event, ORGANIZER, calendar, next};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::{read_text, seed};

/// Each is too long to be in a bundle by chance.
const WORD: &str = "[a-z]{9,12}|[à-öø-ÿ]{6,9}|[а-я]{6,9}|[一-龥]{3,5}";
const ADDRESS: &str = r"[a-z]{9,12}@[a-z]{9,12}\.example";
const ORDER_ID: &str = "[A-Z]{2}-[1-9][0-9]{7}";

#[derive(Debug)]
struct Person {
    name: String,
    address: String,
    subject: String,
    body: String,
    order_id: String,
}

impl Person {
    fn sender(&self) -> String {
        format!("{} <{}>", self.name, self.address)
    }

    /// Each value, and each of its words.
    fn private(&self) -> Vec<&str> {
        let values = [&self.name, &self.address, &self.subject, &self.body, &self.order_id];
        values.into_iter().flat_map(|value| value.split([' ', '@']).chain([value.as_str()])).collect()
    }
}

fn person() -> impl Strategy<Value = Person> {
    let words = |count: usize| vec(WORD, count).prop_map(|words| words.join(" "));
    let parts = (words(2), ADDRESS, words(2), words(4), ORDER_ID);
    parts.prop_map(|(name, address, subject, body, order_id)| Person { name, address, subject, body, order_id })
}

/// Takes each person's message down another path, and then has the operator act on them.
fn handle(people: &[Person]) -> Postroom {
    let [customer, shop, organizer, friend, visitor] = people else { panic!("it takes five people") };
    let (maildir, channel) = (Maildir::create(), Receiver::start());
    let mut postroom = Postroom::watching(maildir.source());
    postroom.calendar(&calendar(&[])).add("notify", channel.channel());

    let complaint = format!(
        "Hello,\n\nMy order #{} arrived broken, and nobody has answered my two emails. This is unacceptable. \
         I am very disappointed and I want a refund.\n\n{}",
        customer.order_id, customer.body
    );
    let sale = format!("{}: 40% off", shop.subject);
    maildir.deliver([
        &Mail::new(&customer.sender(), &customer.subject, &complaint),
        &Mail::promotion(&sale).with("From", &shop.sender()),
        &Mail::new(&friend.sender(), &friend.subject, &friend.body),
    ]);
    let invitation = Mail::invitation(&Event::at(&organizer.subject, next(Weekday::Tue, 10)));
    let invitation = String::from_utf8(invitation.bytes()).unwrap().replace(ORGANIZER, &organizer.address);
    let invitation = invitation.replace("Ingrid Valtersen", &organizer.name);
    maildir.deliver_bytes(invitation.replace("You are invited.", &organizer.body).as_bytes());
    let text = format!("{} {}", visitor.subject, visitor.body);
    let metadata = json!({ "from": visitor.address, "name": visitor.name }).to_string();
    postroom.run(&["send", &text, "--event-id", &visitor.order_id, "--metadata", &metadata]).exits(0);
    postroom.once();

    // What was never read could not leak.
    let escalated = channel.notifications("complaint");
    assert!(escalated.iter().any(|it| it["order_ids"][0] == customer.order_id.as_str()), "{escalated:?}");
    assert_eq!((maildir.files(".Archive").len(), maildir.files(".Drafts").len(), postroom.log().len()), (1, 1, 5));

    postroom.run(&["correct", &postroom.logged(&sale).id, "other"]).exits(0);
    postroom.run(&["timer", "add", "--in", "1h", &friend.body]).exits(0);
    postroom.run(&["notify", "oncall", &friend.name]).exits(0);
    postroom.run(&["erase", &customer.address]).exits(0);
    postroom
}

/// Few cases and little shrinking, since each is a whole installation.
fn seeded() -> Config {
    let rng_seed = RngSeed::Fixed(seed());
    Config { cases: 4, max_shrink_iters: 8, rng_seed, failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_name_address_subject_body_or_order_id_is_in_the_ledger_or_a_bundle(people in vec(person(), 5_usize)) {
        let postroom = handle(&people);
        let export = postroom.json(&["bundle", "export"]).ends(0, "completed");
        let lines = read_text(&export.0.join("ledger.jsonl")).lines().count();
        assert_eq!(export.entries().len(), lines, "the export must show the whole ledger");

        let bundles = postroom.bundles();
        assert_eq!(bundles.len(), 2);
        let text = bundles.iter().map(|bundle| bundle.text()).collect::<String>().to_lowercase();
        for form in people.iter().flat_map(Person::private).flat_map(disguises) {
            assert_eq!(text.lines().find(|line| line.contains(&form)), None, "{form:?} is in a bundle");
        }
    }
}
