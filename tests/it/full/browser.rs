//! Chromium, through as much of WebDriver as the tests need.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::support::process::{Home, Port, Server, run};
use crate::support::wait_until;

pub struct Browser {
    session: String,
    _driver: Server,
    _port: Port,
    _home: Home,
}

fn call(method: &str, url: &str, body: Value) -> Value {
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--max-time", "120", "--request", method, url]);
    if method == "POST" {
        curl.args(["--json", &body.to_string()]);
    }
    serde_json::from_str::<Value>(&run(&mut curl)).unwrap()["value"].take()
}

impl Browser {
    pub fn start() -> Self {
        let (home, port) = (Home::new("chromium"), Port::reserve());
        let (own_home, listen) = (format!("HOME={}", home.path().display()), format!("--port={}", port.number));
        let driver = Server::start(
            &home,
            &["/usr/bin/env", &own_home, "PATH=/usr/bin:/bin", "chromedriver", &listen],
            &port,
            "log",
        );
        let mut flags = vec!["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"];
        flags.extend(["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]);
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Root usually means a container, where Chromium's sandbox cannot start.
        flags.extend((Path::new("/proc/self").metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let url = format!("http://127.0.0.1:{}/session", port.number);
        let session = call("POST", &url, json!({ "capabilities": { "alwaysMatch": wanted } }));
        let id = session["sessionId"].as_str().unwrap_or_else(|| panic!("{session}"));
        Self { session: format!("{url}/{id}"), _driver: driver, _port: port, _home: home }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        let answer = call("POST", &format!("{}/{path}", self.session), body);
        assert!(answer.get("error").is_none(), "{path}: {}", answer["message"]);
        answer
    }

    pub fn open(&self, url: &str) {
        self.post("url", json!({ "url": url }));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    #[track_caller]
    pub fn sees(&self, words: &str) {
        wait_until(words, || {
            self.evaluate("document.body?.innerText").as_str().is_some_and(|text| text.contains(words))
        });
    }

    #[track_caller]
    fn element(&self, xpath: &str) -> String {
        let found = self.post("element", json!({ "using": "xpath", "value": xpath }));
        found.as_object().unwrap().values().next().unwrap().as_str().unwrap().to_owned()
    }

    /// The first link, button or option with these words.
    #[track_caller]
    pub fn click(&self, words: &str) {
        let element = self.element(&format!("//*[self::a or self::button or self::option][contains(., '{words}')]"));
        self.post(&format!("element/{element}/click"), json!({}));
    }

    /// Types into a field, and presses Enter.
    #[track_caller]
    pub fn enter(&self, name: &str, text: &str) {
        let element = self.element(&format!("//*[@name='{name}']"));
        self.post(&format!("element/{element}/value"), json!({ "text": format!("{text}\u{e007}") }));
    }

    /// What the pages' policy refused, and other errors.
    pub fn log(&self) -> String {
        self.post("se/log", json!({ "type": "browser" })).to_string()
    }

    /// Shows the page wide and light, then narrow and dark. It must fit both. Pictures go to Cargo's `target/tmp`.
    #[track_caller]
    pub fn look(&self, name: &str) {
        let command =
            |name: &str, params: Value| self.post("goog/cdp/execute", json!({ "cmd": name, "params": params }));
        for (width, height, scheme) in [(360, 900, "dark"), (1100, 760, "light")] {
            let size = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
            command("Emulation.setDeviceMetricsOverride", size);
            command(
                "Emulation.setEmulatedMedia",
                json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
            );
            let picture = command("Page.captureScreenshot", json!({}));
            let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("console-{name}-{width}.png"));
            std::fs::write(file, BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap()).unwrap();
            assert_eq!(self.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "{name} at {width}");
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        call("DELETE", &self.session, Value::Null);
    }
}
