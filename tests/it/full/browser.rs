//! Chromium, through as much of WebDriver as the tests need.

use std::cell::Cell;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::support::process::{Home, Port, Server, run};
use crate::support::wait_until;

/// WebDriver's key for an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const WIDE: (u32, u32) = (1100, 760);
pub const NARROW: (u32, u32) = (360, 740);

pub struct Browser {
    session: String,
    screen: Cell<(u32, u32)>,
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
        Self { session: format!("{url}/{id}"), screen: Cell::new(WIDE), _driver: driver, _port: port, _home: home }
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

    /// The first link, button or option with these words, in the row that has `beside`, once the page takes clicks.
    #[track_caller]
    fn control(&self, beside: Option<&str>, words: &str) -> String {
        let lifted =
            "[...document.querySelectorAll('.shield')].every(it => getComputedStyle(it).visibility == 'hidden')";
        wait_until("the page takes clicks", || self.evaluate(lifted) == true);
        let row = beside.map(|beside| format!("//li[contains(., '{beside}')]")).unwrap_or_default();
        let element =
            self.element(&format!("{row}//*[self::a or self::button or self::option][contains(., '{words}')]"));
        let script = "arguments[0].scrollIntoView({ block: 'center' })";
        self.post("execute/sync", json!({ "script": script, "args": [{ ELEMENT: element }] }));
        element
    }

    #[track_caller]
    pub fn click(&self, words: &str) {
        self.post(&format!("element/{}/click", self.control(None, words)), json!({}));
    }

    #[track_caller]
    pub fn click_beside(&self, beside: &str, words: &str) {
        self.post(&format!("element/{}/click", self.control(Some(beside), words)), json!({}));
    }

    /// The second click falls on the same spot, whatever is there by then.
    #[track_caller]
    pub fn double_click(&self, words: &str, gap_ms: u32) {
        let (down, up) = (json!({ "type": "pointerDown", "button": 0 }), json!({ "type": "pointerUp", "button": 0 }));
        let aim = json!({ "type": "pointerMove", "origin": { ELEMENT: self.control(None, words) }, "x": 0, "y": 0 });
        let steps = json!([aim, down, up, { "type": "pause", "duration": gap_ms }, down, up]);
        self.post("actions", json!({ "actions": [{ "type": "pointer", "id": "mouse", "actions": steps }] }));
    }

    pub fn reload(&self) {
        self.post("refresh", json!({}));
    }

    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) {
        let element = self.element(&format!("//*[@name='{name}']"));
        self.post(&format!("element/{element}/value"), json!({ "text": text }));
    }

    /// Types into a field, and presses Enter.
    #[track_caller]
    pub fn enter(&self, name: &str, text: &str) {
        self.fill(name, &format!("{text}\u{e007}"));
    }

    fn command(&self, name: &str, params: Value) -> Value {
        self.post("goog/cdp/execute", json!({ "cmd": name, "params": params }))
    }

    pub fn resize(&self, (width, height): (u32, u32)) {
        self.screen.set((width, height));
        let size = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.command("Emulation.setDeviceMetricsOverride", size);
    }

    /// What the pages' policy refused, and other errors.
    pub fn log(&self) -> String {
        self.post("se/log", json!({ "type": "browser" })).to_string()
    }

    /// Shows the page wide and light, then narrow and dark. It must fit both. Pictures go to Cargo's `target/tmp`.
    #[track_caller]
    pub fn look(&self, name: &str) {
        let screen = self.screen.get();
        for (width, height, scheme) in [(NARROW.0, 1400, "dark"), (WIDE.0, 1100, "light")] {
            self.resize((width, height));
            let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
            self.command("Emulation.setEmulatedMedia", json!({ "features": features }));
            let picture = self.command("Page.captureScreenshot", json!({}));
            let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("console-{name}-{width}.png"));
            std::fs::write(file, BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap()).unwrap();
            assert_eq!(self.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "{name} at {width}");
        }
        self.resize(screen);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        call("DELETE", &self.session, Value::Null);
    }
}
