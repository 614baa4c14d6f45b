//! Where the API listens, and who may call it.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::api::{Api, at};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::process::Port;
use crate::support::read_text;

fn document() -> Value {
    serde_json::from_str(&read_text(concat!(env!("CARGO_MANIFEST_DIR"), "/protocol/openapi.json").as_ref())).unwrap()
}

/// The method and route of everything but the health check and the hooks.
fn guarded() -> Vec<(String, String)> {
    let mut operations = Vec::new();
    for (route, item) in document()["paths"].as_object().unwrap() {
        operations.extend(item.as_object().unwrap().keys().map(|method| (method.to_uppercase(), route.clone())));
    }
    operations.retain(|(_, route)| route != "/health" && route != "/hooks/{source}");
    assert!(operations.len() > 20);
    operations
}

#[test]
fn without_the_token_everything_private_is_401_before_its_body_is_read() {
    let mut postroom = Postroom::unconfigured();
    let daemon = postroom.env("POSTROOM_TOKEN", "operator-secret").set("mode", "act").start();
    let anonymous = Api::anonymous(&daemon);
    let mut calls = guarded();
    calls.extend(["/", "/metrics", "/api/none", "/healthz"].map(|path| ("GET".into(), path.into())));
    calls.push(("PUT".into(), "/event".into()));
    for credential in [None, Some("Bearer "), Some("Bearer operator-secre"), Some("Basic operator-secret")] {
        let api = credential.map_or(anonymous.clone(), |credential| anonymous.header("Authorization", credential));
        for (method, route) in &calls {
            // The body that it announces never comes.
            let answer = api.header("Content-Length", "100").unframed(method, &route.replace("{id}", "1"), "");
            assert!(answer.head.contains("www-authenticate: bearer"), "{method} {route}: {answer:?}");
            answer.is(401);
        }
    }
    let operator = anonymous.header("Authorization", "bearer operator-secret");
    operator.get("/api/none").is(404);
    operator.get("/event").is(405);
    assert!(!postroom.path("data/token").exists());
}

#[test]
fn the_document_and_its_page_are_open() {
    let mut postroom = Postroom::unconfigured();
    let daemon = postroom.set("mode", "act").start();
    let api = Api::anonymous(&daemon);
    assert_eq!(api.get("/openapi.json").is(200), document());
    assert!(api.get("/docs").head.contains("location: /docs/"));
    assert!(api.get("/docs/").text.contains("swagger-ui"));
    assert_eq!(api.get("/docs/swagger-ui-bundle.js").status, 200);
    assert!(api.get("/docs/swagger-initializer.js").text.contains(r#""validatorUrl": "none""#));
    api.post("/hooks/none", json!({})).is(404);
}

#[test]
fn a_scoped_token_opens_only_its_scope() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::promotion("Sale")]);
    let mut postroom = Postroom::watching(maildir.source());
    let tokens =
        ["events", "metrics", "mcp"].map(|scope| json!({ "token": format!("{scope}-secret"), "scope": scope }));
    let daemon = postroom.set("http", json!({ "listen": "127.0.0.1:0", "tokens": tokens })).start();
    for scope in ["events", "metrics", "mcp"] {
        let api = Api::with_token(&daemon, &format!("{scope}-secret"));
        let mut open = guarded();
        open.retain(|(method, route)| api.call(method, &route.replace("{id}", "1"), "").status != 403);
        let open: Vec<_> = open.iter().map(|(_, route)| route).collect();
        let expected: &[&str] = match scope {
            "events" => &["/api/messages/{id}", "/event", "/process/register", "/process/unregister"],
            "metrics" => &["/metrics"],
            _ => &[],
        };
        assert_eq!(open, expected);
    }

    let api = Api::with_token(&daemon, "events-secret");
    api.get(&at("/api/messages/{id}", &api.event("/event", "Hello").is(200)["event_id"])).is(200);
    postroom.wait_for("Sale", &["archive done"]);
    let mail = format!("/api/messages/{}", postroom.logged("Sale").id);
    api.get(&mail).is(404);
    Api::operator(&postroom, &daemon).get(&mail).is(200);
}

#[test]
fn a_token_for_events_cannot_touch_the_operators_event_ids_or_processes() {
    let mut postroom = Postroom::unconfigured();
    let tokens = json!([{ "token": "form-secret", "scope": "events" }]);
    let daemon = postroom.set("http", json!({ "listen": "127.0.0.1:0", "tokens": tokens })).start();
    let (form, operator) = (Api::with_token(&daemon, "form-secret"), Api::operator(&postroom, &daemon));
    for (api, content) in [(&form, "Early"), (&operator, "Mine"), (&form, "Repeat"), (&operator, "Repeat")] {
        api.post("/event", json!({ "event_type": "web_message", "content": content, "event_id": "1" })).is(200);
    }
    assert_eq!(postroom.subjects(), ["Early", "Mine"]);

    let process = json!({ "process_id": "p", "process_name": "Backup" });
    let unregister = |api: &Api| api.post("/process/unregister", process.clone()).is(200)["success"] == true;
    operator.post("/process/register", process.clone()).is(200);
    assert!(!unregister(&form));
    form.post("/process/register", process.clone()).is(200);
    assert_eq!([&form, &operator].map(unregister), [true, true]);
}

#[test]
fn a_generated_token_is_private_and_lasts() {
    let mut postroom = Postroom::unconfigured();
    let log = postroom.set("mode", "act").start().stop().text();
    let token = read_text(&postroom.path("data/token")).trim().to_owned();
    assert_eq!(postroom.path("data/token").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(token.len() == 64 && !log.contains(&token) && log.contains("data/token"), "{log}");
    let daemon = postroom.start();
    Api::with_token(&daemon, &token).get("/api/status").is(200);
    daemon.stop();

    postroom.env("POSTROOM_TOKEN", "from-the-variable");
    let daemon = postroom.set("http", json!({ "listen": "127.0.0.1:0", "token": "from-the-file" })).start();
    for (token, status) in [("from-the-file", 200), ("from-the-variable", 401), (&token, 401)] {
        Api::with_token(&daemon, token).get("/api/status").is(status);
    }
}

#[test]
fn a_token_that_is_missing_or_used_twice_stops_the_start() {
    let mut postroom = Postroom::unconfigured();
    postroom.set("http", json!({ "listen": "127.0.0.1:0", "token": { "env": "UNSET_TOKEN" } }));
    postroom.run(&["run"]).exits(3).says("UNSET_TOKEN");
    let tokens = json!([{ "token": "one-for-all", "scope": "events" }]);
    postroom.set("http", json!({ "listen": "127.0.0.1:0", "token": "one-for-all", "tokens": tokens }));
    postroom.run(&["run"]).exits(2).says("are the same");
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let ports = [(); 3].map(|()| Port::reserve());
    let [file, variable, flag] = ports.each_ref().map(|port| port.number.to_string());
    let mut postroom = Postroom::unconfigured();
    postroom.set("http", json!({ "listen": format!("127.0.0.1:{file}") }));
    assert_eq!(postroom.start().address, format!("127.0.0.1:{file}"));
    postroom.write(".env", format!("AGENT_HOST=127.0.0.2\nAGENT_PORT={variable}\n"));
    assert_eq!(postroom.start().address, format!("127.0.0.2:{variable}"));
    assert_eq!(postroom.start_with(&["--port", &flag]).address, format!("127.0.0.2:{flag}"));
    assert_eq!(postroom.start_with(&["run", "--host", "localhost"]).address, format!("127.0.0.1:{variable}"));
    postroom.env("AGENT_PORT", "eighty").run(&["run"]).exits(2).says("AGENT_PORT");
}

#[test]
fn with_an_address_the_api_needs_no_configuration() {
    let postroom = Postroom::unconfigured();
    let daemon = postroom.start_with(&["--port", "0"]);
    Api::operator(&postroom, &daemon).event("/event", "Hello").is(200);
}
