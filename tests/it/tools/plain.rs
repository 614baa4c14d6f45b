//! `calculator`, `current_time`, and `postroom tools` itself.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::support::postroom::Postroom;

fn installed() -> Postroom {
    let mut postroom = Postroom::unconfigured();
    postroom.set("mode", "act");
    postroom
}

#[test]
fn the_calculator_follows_the_usual_precedence_and_says_what_is_wrong() {
    let postroom = installed();
    for (expression, result) in [
        ("1 + 2 * 3 - 8 / 4 / 2 - 7 % 4", "3"),
        ("-2 ** 2 + 2^3^2 * 2^-1", "252"),
        ("0.1 + 0.2", "0.3"),
        ("round(1.005, 2) + max(1, sqrt(16), 2e-1) * -cos(pi)", "5.01"),
        ("2^64", "1.84467440737096e19"),
    ] {
        assert_eq!(postroom.tool("calculator", json!({ "expression": expression })), result, "{expression}");
    }
    for (expression, words) in [
        ("min(1 / 0, 2)", "no finite result"),
        ("(1 + 2", "expected `)`"),
        ("1,000 元", "expected an operator at `,000 元`"),
        ("log(2)", "there is no `log`"),
        ("(".repeat(4000).as_str(), "nested too deeply"),
    ] {
        postroom.tool_fails("calculator", json!({ "expression": expression }), words);
    }
}

#[test]
fn the_time_is_the_owners_unless_a_zone_is_named() {
    let (postroom, before) = (installed(), Utc::now().timestamp());
    let read = |arguments| serde_json::from_str::<Value>(&postroom.tool("current_time", arguments)).unwrap();
    assert_eq!(read(json!({}))["timezone"], "Europe/Berlin");
    let there = read(json!({ "timezone": "Asia/Shanghai" }));
    let time = DateTime::parse_from_rfc3339(there["time"].as_str().unwrap()).unwrap();
    assert_eq!(time.offset().local_minus_utc(), 8 * 3600);
    assert!((before..=Utc::now().timestamp()).contains(&time.timestamp()));
    postroom.tool_fails("current_time", json!({ "timezone": "Mars" }), "Europe/Berlin");
}

#[test]
fn a_mistaken_call_says_what_to_do() {
    let postroom = installed();
    postroom.run(&["tools", "call", "calculator", "{expression"]).exits(2).says("JSON object");
    postroom.run(&["tools", "call", "calculater"]).exits(1).says("the nearest is `calculator`");
    postroom.tool_fails("calculator", json!({ "expression": 5 }), "bad arguments: expression");
}
