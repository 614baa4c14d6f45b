//! schemathesis, against the committed OpenAPI file.

use std::process::Command;

use serde_json::json;

use crate::support::api::{Api, COMPLAINT};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::process::run;

const SCHEMATHESIS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/test-tools/python/bin/schemathesis");
const DOCUMENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/protocol/openapi.json");
const TOKEN: &str = "operator-secret";

/// A schema cannot say which cron expressions, times and channel names are good.
const SETTINGS: &str = r#"
[[operations]]
include-operation-id = "add_timer"
checks.positive_data_acceptance.enabled = false

# Nor that a text of spaces is none, or which agents there are.
[[operations]]
include-operation-id = "start_run"
checks.positive_data_acceptance.enabled = false

[[operations]]
include-operation-id = "add_note"
checks.positive_data_acceptance.enabled = false

# Nor which times lie ahead.
[[operations]]
include-operation-id = "snooze_case"
checks.positive_data_acceptance.enabled = false

# Nor which people there are.
[[operations]]
include-operation-id = "assign_case"
checks.positive_data_acceptance.enabled = false

# It is a stream.
[[operations]]
include-operation-id = "agent_events"
enabled = false
"#;

#[test]
fn schemathesis_finds_no_server_error_and_no_departure_from_the_document() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::promotion("Sale"), &Mail::complaint("Broken")]);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.env("POSTROOM_TOKEN", TOKEN).once();
    let daemon = postroom.start();
    // With something in every list, the items' schemas are checked too.
    let api = Api::with_token(&daemon, TOKEN);
    api.event("/event", COMPLAINT).is(200);
    api.post("/api/approvals", json!({ "question": "Refund it?" })).is(201);
    api.post("/api/timers", json!({ "text": "Check the backups", "every": "1h" })).is(201);

    postroom.write("schemathesis.toml", SETTINGS);
    let report = run(Command::new(SCHEMATHESIS)
        .current_dir(postroom.path(""))
        .env_clear()
        .args(["run", DOCUMENT, "--url", &format!("http://{}", daemon.address)])
        .args(["--header", &format!("Authorization: Bearer {TOKEN}")])
        .args(["--max-examples", "20", "--seed", "1", "--max-redirects", "0"])
        .args(["--suppress-health-check", "too_slow"]));
    println!("{report}");
    daemon.stop();
}
