//! The stand-in's answers and Postroom's requests, against the types that Unipile publishes for API v2.
//!
//! Those cover each route's path, query, body and successful answer. They have no errors and no webhook deliveries.

use std::collections::BTreeSet;

use chrono::{TimeDelta, Weekday};
use serde_json::{Map, Value, json};

use super::types::Types;
use crate::acceptance::accept;
use crate::support::calendar::{calendar, next};
use crate::support::mail::{Mail, Morning};
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::unipile::{Call, Exchange, Provider, Quirks, Unipile, V2, event};
use crate::support::{OWNER, read_text};

/// Each route, the name that its types begin with, and its URL as those types give it.
const ROUTES: [(&str, &str, &str); 17] = [
    ("GET /accounts/", "ListAccounts", "/v2/accounts/"),
    ("GET /accounts/{id}", "GetAccount", "/v2/accounts/{account_id}"),
    ("GET /email-senders", "GetEmailSenders", "/v2/{account_id}/email-senders"),
    ("GET /folders", "GetFoldersList", "/v2/{account_id}/folders"),
    ("POST /folders", "CreateFolder", "/v2/{account_id}/folders"),
    ("GET /folders/{id}/emails", "GetFolderEmailsList", "/v2/{account_id}/folders/{folder_id}/emails"),
    ("GET /emails", "GetEmailsList", "/v2/{account_id}/emails"),
    ("GET /emails/{id}", "GetEmail", "/v2/{account_id}/emails/{email_id}"),
    (
        "GET /emails/{id}/attachments/{id}",
        "GetAttachment1",
        "/v2/{account_id}/emails/{email_id}/attachments/{attachment_id}",
    ),
    ("POST /emails/{id}/modify", "ModifyEmail", "/v2/{account_id}/emails/{email_id}/modify"),
    ("POST /emails/send", "SendEmail", "/v2/{account_id}/emails/send"),
    ("GET /drafts", "GetDraftsList", "/v2/{account_id}/drafts"),
    ("GET /drafts/{id}", "GetDraft", "/v2/{account_id}/drafts/{draft_id}"),
    ("POST /drafts", "CreateDraft", "/v2/{account_id}/drafts"),
    ("DELETE /drafts/{id}", "DeleteDraft", "/v2/{account_id}/drafts/{draft_id}"),
    ("GET /calendars", "GetCalendarsList", "/v2/{account_id}/calendars"),
    ("GET /calendars/{id}/events", "GetCalendarEventList", "/v2/{account_id}/calendars/{calendar_id}/events"),
];

/// All that Postroom does in a mailbox.
fn exchanges((provider, quirks): (Provider, Quirks)) -> Vec<Exchange> {
    let (unipile, channel) = (Unipile::start(provider, quirks), Receiver::start());
    let mut postroom = Postroom::watching(unipile.source());
    postroom.add("notify", channel.channel()).set("approvals", json!({ "notify": "oncall" }));
    if provider == Provider::Imap {
        postroom.calendar(&calendar(&[]));
    }
    let (start, attendees) = (next(Weekday::Tue, 10), json!([{ "email": OWNER, "response_status": "yes" }]));
    let day = |days| json!({ "date": (start + TimeDelta::days(days)).date_naive() });
    let events = [json!({ "attendees": attendees }), json!({ "is_all_day": true, "start": day(9), "end": day(10) })];
    unipile.own(|account| account.events.extend(events.map(|more| event(start, TimeDelta::hours(1), more))));
    unipile.deliver(Morning::new().mails());
    unipile.send_by_hand(&Mail::personal("Photos"));
    for command in ["--preflight-only", "backtest", "reconcile"] {
        postroom.run(&[command]).exits(0);
    }
    postroom.once();
    for request in postroom.json(&["pending"]).exits(0).lines() {
        postroom.run(&["approve", request["id"].as_str().unwrap()]).exits(0);
    }
    postroom.once();
    accept(&postroom, &[]).exits(0);
    std::mem::take(&mut unipile.state().exchanges)
}

/// A call in the form in which the SDK's users write it.
fn request(call: &Call, url: &str) -> Value {
    let sent: Vec<_> = call.url.split('?').next().unwrap().split('/').collect();
    assert_eq!(sent.len(), url.split('/').count(), "{} is not {url}", call.url);
    let mut path = Map::new();
    for (pattern, segment) in url.split('/').zip(sent) {
        match pattern.strip_prefix('{') {
            Some(name) => drop(path.insert(name.trim_end_matches('}').into(), json!(segment))),
            None => assert_eq!(segment, pattern),
        }
    }
    // The types have numbers and booleans where a URL has text, but for the list of accounts.
    let typed = |text: &str| serde_json::from_str(text).ok().filter(|_| call.account.is_some()).unwrap_or(json!(text));
    let query: Value = call.query.iter().map(|(name, value)| (name.as_str(), typed(value))).collect();
    let parts = [("url", json!(url)), ("path", path.into()), ("query", query), ("body", call.body.clone())];
    parts.into_iter().filter(|(_, part)| *part != json!({})).collect()
}

#[test]
fn the_stand_ins_answers_and_our_requests_fit_unipiles_types() {
    let mut types = Types::declared_in("@unipile/sdk/dist/types.gen.d.ts");
    let misspelt = json!({ "url": ROUTES[0].2, "query": { "limits": "1" } });
    assert!(!types.faults("ListAccountsData", &misspelt).is_empty());
    assert!(!types.faults("SendEmailResponse", &json!({ "object": "EmailSent" })).is_empty());

    // A mail without `message_id` is the one answer of the stand-in's that is meant to contradict the types.
    let awkward = Quirks::awkward_v2();
    let awkward = Quirks { v2: awkward.v2.map(|v2| V2 { no_message_id: false, ..v2 }), ..awkward };
    let accounts = [(Provider::Gmail, awkward), (Provider::Outlook, Quirks::v2()), (Provider::Imap, Quirks::v2())];
    let mut used = BTreeSet::new();
    for Exchange { call, answer } in accounts.into_iter().flat_map(exchanges) {
        let (route, name, url) = ROUTES.iter().find(|(route, ..)| *route == call.route).unwrap();
        types.check(&format!("{name}Data"), &request(&call, url));
        if let Some(answer) = answer {
            types.check(&format!("{name}Response"), &answer);
        }
        used.insert(*route);
    }

    let protocol = read_text(concat!(env!("CARGO_MANIFEST_DIR"), "/protocol/acceptance.json").as_ref());
    let protocol: Value = serde_json::from_str(&protocol).unwrap();
    let pinned = protocol["unipile_v2"]["endpoints"].as_array().unwrap().iter().map(|route| route.as_str().unwrap());
    assert_eq!(used, pinned.collect());
}
