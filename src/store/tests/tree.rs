use super::{Fixture, at};
use crate::domain::action::{ActionKind, ActionState};
use crate::domain::id::{ActionId, CaseId, MessageId};
use crate::domain::notification::Priority;
use crate::evidence::entry::Fact;
use crate::evidence::tree::{self, Frontier};
use crate::store::sql::params;

on_both_databases!(proofs_hold_at_any_size_whatever_is_stored, an_extract_has_the_whole_case_and_its_calls);

async fn proofs_hold_at_any_size_whatever_is_stored(fixture: &Fixture) {
    let store = &fixture.store;
    store.record(vec![Fact::Stopped; 1100], at(0)).await.unwrap();
    let entries = fixture.ledger().await;
    for size in [1, 256, 1100, 257, 1024, 700] {
        let mut expected = Frontier::default();
        entries[..size as usize].iter().for_each(|entry| expected.push(tree::leaf(entry)));
        let mut tree = store.tree();
        assert_eq!(tree.frontier(size).await.unwrap(), expected);
        for n in [1, size.div_ceil(2), size] {
            let proof = tree.proof(n, size).await.unwrap();
            expected.root().check_inclusion(n, &entries[n as usize - 1], &proof).unwrap();
        }
        tree.save(at(0)).await.unwrap();
    }

    // What is stored spares reading the entries under it, and an entry that is needed and gone is an error.
    store.writer.fetch("DELETE FROM ledger WHERE n <= 1024", params![]).await.unwrap();
    assert_eq!(store.tree().proof(1100, 1100).await.unwrap().len(), 5);
    assert!(store.tree().proof(1, 1100).await.unwrap_err().to_string().contains("lacks entries"));
}

async fn an_extract_has_the_whole_case_and_its_calls(fixture: &Fixture) {
    fixture.take_in("inbox", &["first", "other", "second"]).await;
    let [first, other, second] = ["first", "other", "second"].map(|name| MessageId::derive(&["inbox", name]));
    let opened = |case, message: &MessageId| Fact::CaseOpened {
        case: CaseId::derive(&[case]),
        message: message.clone(),
        priority: Priority::High,
    };
    let dispatched = |action| Fact::Dispatched { actions: vec![ActionId::derive(&[action])], receipts: Vec::new() };
    let settled = Fact::Settled {
        action: ActionId::derive(&["ours"]),
        message: Some(first.clone()),
        kind: ActionKind::Escalate,
        state: ActionState::Done,
        failure: None,
        skip: None,
        read_back: None,
        undid: None,
    };
    let facts =
        [opened("a", &first), opened("b", &other), opened("a", &second), dispatched("ours"), dispatched("theirs")];
    fixture.store.record([&facts[..], &[settled]].concat(), at(1)).await.unwrap();

    let numbers = async |message, end| {
        fixture.store.extract(message, end).await.unwrap().iter().map(|row| row.record.n).collect::<Vec<_>>()
    };
    assert_eq!(numbers(&second, 9).await, [1, 3, 4, 6, 7, 9]);
    assert_eq!(numbers(&first, 5).await, [1, 4]);
    assert_eq!(numbers(&other, 9).await, [2, 5]);
}
