//! The stand-in's answers and Postroom's requests, against the types that Microsoft publishes for Graph.
//!
//! Those cover the resources. They have no routes, no errors, and not the parameters of `move`, `accept` and `decline`.

use std::collections::BTreeSet;

use chrono::{TimeDelta, Weekday};
use serde_json::{Value, json};

use super::types::Types;
use crate::graph::{approving, weekly};
use crate::support::calendar::{Event, next};
use crate::support::graph::{Exchange, Graph, Quirks, ReplyInDraft};
use crate::support::mail::{Mail, Morning};

/// All that Postroom does in a mailbox.
fn exchanges(quirks: Quirks) -> Vec<Exchange> {
    let graph = Graph::start(quirks);
    let (postroom, _channel) = approving(&graph);
    graph.book(next(Weekday::Tue, 10), TimeDelta::hours(1), json!({}));
    graph.deliver(Morning::new().mails());
    graph.deliver([&Mail::invitation(&Event::at("Weekly", next(Weekday::Thu, 10)))]);
    weekly(graph.state().events.last_mut().unwrap(), "weekly");
    graph.send_by_hand(&Mail::personal("Photos"));
    for command in ["--preflight-only", "backtest", "reconcile"] {
        postroom.run(&[command]).exits(0);
    }
    postroom.once();
    for request in postroom.json(&["pending"]).exits(0).lines() {
        postroom.run(&["approve", request["id"].as_str().unwrap()]).exits(0);
    }
    postroom.once();
    std::mem::take(&mut graph.state().exchanges)
}

/// The type of what a route reads or changes.
fn resource(route: &str) -> &'static str {
    match route {
        "GET /mailFolders/{id}" => "MailFolder",
        "GET /calendar/calendarView" => "Event",
        _ => "Message",
    }
}

/// Checks one item as the type that it claims to be. The types leave out OData's own keys.
fn check_item(types: &mut Types, usual: &str, item: &Value) {
    let name = match item["@odata.type"].as_str() {
        None => usual,
        Some("#microsoft.graph.eventMessageRequest") => "EventMessageRequest",
        Some("#microsoft.graph.eventMessageResponse") => "EventMessageResponse",
        Some(other) => panic!("{other} is not known"),
    };
    let mut item = item.clone();
    item.as_object_mut().unwrap().retain(|key, _| !key.starts_with('@'));
    types.check(name, &item);
}

/// The properties that a query names, each with its type.
fn named(usual: &'static str, (parameter, value): (&String, &String)) -> Vec<(&'static str, String)> {
    let all = |kind, names: &str| names.split(',').map(|name| (kind, name.to_owned())).collect::<Vec<_>>();
    match (parameter.as_str(), value.split_once("($select=")) {
        ("$select", _) => all(usual, value),
        ("$filter" | "$orderby", _) => all(usual, value.split(' ').next().unwrap()),
        ("$expand", Some((name, inner))) => [all(usual, name), all("Attachment", inner.trim_end_matches(')'))].concat(),
        ("$expand", None) => all("EventMessage", value.strip_prefix("microsoft.graph.eventMessage/").unwrap()),
        _ => Vec::new(),
    }
}

fn has_property(types: &mut Types, kind: &str, name: &str) -> bool {
    !types.faults(kind, &json!({ name: null })).iter().any(|fault| fault.contains("Additional properties"))
}

#[test]
fn the_stand_ins_answers_and_our_requests_fit_microsofts_types() {
    let mut types = Types::declared_in("@microsoft/microsoft-graph-types/microsoft-graph.d.ts");
    assert!(!has_property(&mut types, "Message", "isread"));
    assert!(!types.faults("Message", &json!({ "flag": { "flagStatus": "starred" } })).is_empty());

    let in_draft = |reply_in_draft| Quirks { reply_in_draft, ..Quirks::default() };
    let all = [in_draft(ReplyInDraft::Attached), in_draft(ReplyInDraft::MeetingResponse), Quirks::awkward()];
    let mut routes = BTreeSet::new();
    for Exchange { route, query, body, answer } in all.into_iter().flat_map(exchanges) {
        let usual = resource(&route);
        for (kind, name) in query.iter().flat_map(|pair| named(usual, pair)) {
            assert!(has_property(&mut types, kind, &name), "{route} names {name}, which {kind} lacks");
        }
        if route.starts_with("PATCH") {
            types.check(usual, &body);
        }
        match answer.get("value") {
            Some(items) => items.as_array().unwrap().iter().for_each(|item| check_item(&mut types, usual, item)),
            None if answer.is_object() => check_item(&mut types, usual, &answer),
            // MIME, or no body.
            None => {}
        }
        routes.insert(route);
    }
    assert_eq!(routes.len(), 14, "a route of the stand-in's was not used: {routes:#?}");
}
