//! Text both ways through the npm package `telegram-test-api`. It plays no offsets, errors or limits.

use std::net::{Ipv4Addr, TcpStream};
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::support::postroom::{Entry, Postroom};
use crate::support::process::Port;
use crate::support::telegram::{TOKEN, post_json};
use crate::support::wait_until;

struct TestApi {
    node: Child,
    port: Port,
}

impl TestApi {
    fn start() -> Self {
        let modules = std::env::var("POSTROOM_TEST_NODE_MODULES").expect("tests/run --full installs the package");
        let port = Port::reserve();
        let script =
            format!("new (require('telegram-test-api'))({{ host: '127.0.0.1', port: {} }}).start()", port.number);
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL", "node", "-e", &script]).env("NODE_PATH", modules);
        let mut api = Self { node: command.spawn().unwrap(), port };
        wait_until("the server listens", || {
            assert!(api.node.try_wait().unwrap().is_none(), "node exited");
            TcpStream::connect((Ipv4Addr::LOCALHOST, api.port.number)).is_ok()
        });
        api
    }

    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port.number)
    }

    /// A call on the side of the package that plays the people.
    fn client(&self, path: &str, body: Value) -> Value {
        let (status, answer) = post_json(&self.address(), path, "", &body.to_string());
        assert_eq!(status, 200, "{answer}");
        serde_json::from_str::<Value>(&answer).unwrap()["result"].take()
    }

    fn texts_in(&self, chat: i64) -> Vec<String> {
        let updates = self.client("/getUpdates", json!({ "token": TOKEN, "chatId": chat }));
        updates.as_array().unwrap().iter().map(|update| update["message"]["text"].as_str().unwrap().into()).collect()
    }
}

impl Drop for TestApi {
    fn drop(&mut self) {
        let _ = self.node.kill();
        let _ = self.node.wait();
    }
}

#[test]
fn text_goes_both_ways_through_telegram_test_api() {
    let (api, question, answer) = (TestApi::start(), "Habt ihr sonntags geöffnet? 🕙", "Ja, ab zehn 👍");
    let (customer, staff) = (11, 22);
    let from = json!({ "id": customer, "is_bot": false, "first_name": "Marisol" });
    let chat = json!({ "id": customer, "type": "private", "first_name": "Marisol" });
    let date = chrono::Utc::now().timestamp();
    api.client(
        "/sendMessage",
        json!({ "botToken": TOKEN, "date": date, "from": from, "chat": chat, "text": question }),
    );

    let bot = Entry::new("telegram").with("token", TOKEN).with("api_url", format!("http://{}", api.address()));
    let mut postroom = Postroom::watching(bot.clone().with("name", "telegram"));
    postroom.add("notify", bot.with("name", "staff").with("chat", staff)).once();
    let passed_on = api.texts_in(staff);
    assert!(passed_on.len() == 1 && passed_on[0].contains(question), "{passed_on:?}");

    postroom.run(&["reply", &postroom.logged(question).id, answer]).exits(0);
    assert_eq!(api.texts_in(customer), [answer]);
}
