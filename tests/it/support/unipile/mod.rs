//! A stand-in for Unipile's API, in both versions. It keeps state, and refuses what Unipile's schemas and guides say is refused.

mod account;
mod calendars;
mod http;
mod reading;
mod v2;
mod writing;

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

pub use self::account::{Account, Email, Provider};
pub use self::calendars::event;
pub use self::http::Call;
pub use self::v2::{EmptyList, Exchange, V2, signature};
use super::OWNER;
use super::mail::Mail;
use super::postroom::Entry;

pub const TOKEN: &str = "Vq7standIn.tokenZx41mPelican=";
pub const WEBHOOK_SECRET: &str = "heron-quartz-lantern-5520";

/// The points that Unipile leaves unconfirmed. The default gives the convenient answer to each.
#[derive(Clone, Copy, Default)]
pub struct Quirks {
    /// With this the tenant's key is for API v2, and API v1 refuses it.
    pub v2: Option<V2>,
    /// On Outlook and IMAP, a move gives the mail a new id.
    pub ids_change: bool,
    /// How many reads show the old state after a move or a new draft.
    pub lag: u32,
    /// Each listing orders equal dates afresh.
    pub shuffled_ties: bool,
    /// Gmail ignores the time of day in `after` and `before`.
    pub whole_days: bool,
    /// Listings give the `0_ref` shape.
    pub bare_listings: bool,
    /// On Gmail, `folders: []` changes nothing, and a system label other than INBOX is refused.
    pub fussy_labels: bool,
    pub drafts_take_json_only: bool,
    /// `draft_id` is not a mail's id, and a draft or a sent copy loses its custom headers.
    pub opaque_drafts: bool,
    /// `reply_to` takes the parent's `id`, and not its `provider_id`.
    pub parent_by_own_id: bool,
    /// Unipile restarts between any two calls, and so knows no idempotency key.
    pub forgets_keys: bool,
    /// The only spelling of the unsubscribe header is `List-unsubscribe`.
    pub lower_case_unsubscribe: bool,
    /// Calendars page by `offset` alone, and refuse a `limit` over 50.
    pub offset_paging: bool,
    /// `start` and `end` match only the events that lie wholly between them.
    pub containment: bool,
    pub no_ical_uid: bool,
    /// Times have no offset, and a Windows zone name.
    pub windows_zones: bool,
    pub lists_cancelled: bool,
}

impl Quirks {
    /// The other answer to each.
    pub fn awkward() -> Self {
        Self {
            v2: None,
            ids_change: true,
            lag: 2,
            shuffled_ties: true,
            whole_days: true,
            bare_listings: true,
            fussy_labels: true,
            drafts_take_json_only: true,
            opaque_drafts: true,
            parent_by_own_id: true,
            forgets_keys: true,
            lower_case_unsubscribe: true,
            offset_paging: true,
            containment: true,
            no_ical_uid: true,
            windows_zones: true,
            lists_cancelled: true,
        }
    }
}

#[derive(Clone)]
pub enum Fault {
    /// A status, and an error type: one of v1's without its `errors/`, or one of v2's whole.
    Error(u16, &'static str),
    /// A proxy's HTML page.
    Page(u16),
    /// 429, with a `Retry-After` of so many seconds.
    Throttled(u32),
    Redirect(String),
    /// The call takes effect, and the connection then breaks.
    Unanswered,
    /// The call is never answered.
    Hang,
    /// The call takes effect, and is never answered.
    Stall,
    /// Just before the call the owner trashes the newest mail, so the pages of a listing shift.
    Shift,
    /// A move is answered with 200 and does not happen, or a sent mail never arrives.
    NoEffect,
    /// A move ends in the trash.
    Trash,
}

struct Injection {
    route: String,
    /// Calls to let through first.
    after: usize,
    times: usize,
    fault: Fault,
}

#[derive(Default)]
pub struct State {
    pub accounts: Vec<Account>,
    pub quirks: Quirks,
    pub calls: Vec<Call>,
    injections: Vec<Injection>,
    /// The payload and the answer of each `Idempotency-Key`.
    idempotent: HashMap<String, (Value, Value)>,
    /// API v2's answers, by URL.
    cache: HashMap<String, Value>,
    /// A proxy on the way removes `Cache-Control`.
    pub loses_cache_control: bool,
    /// The calls that API v2 has answered with success.
    pub exchanges: Vec<Exchange>,
}

pub struct Unipile {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
    _runtime: Runtime,
}

impl Unipile {
    /// A tenant with the owner's mailbox, and a chat account.
    pub fn start(provider: Provider, quirks: Quirks) -> Self {
        let state = State { accounts: vec![Account::new(provider, OWNER, quirks)], quirks, ..State::default() };
        let state = Arc::new(Mutex::new(state));
        let router = Router::new().fallback(http::serve).with_state(state.clone());
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { address, state, _runtime: runtime }
    }

    pub fn dsn(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn api_url(&self) -> String {
        format!("http://{}/v2", self.address)
    }

    pub fn is_v2(&self) -> bool {
        self.state().quirks.v2.is_some()
    }

    /// A `[[source]]` that starts from the first message.
    pub fn source(&self) -> Entry {
        let (key, address) = if self.is_v2() { ("api_url", self.api_url()) } else { ("dsn", self.dsn()) };
        let entry = Entry::new("unipile").with("name", "desk").with(key, address).with("token", TOKEN);
        entry.with("start", "all").with("poll", "200ms")
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Looks at, or changes, the owner's account.
    pub fn own<T>(&self, with: impl FnOnce(&mut Account) -> T) -> T {
        with(&mut self.state().accounts[0])
    }

    pub fn account_id(&self) -> String {
        self.own(|account| account.id.clone())
    }

    /// Connects another mailbox, and returns its id.
    pub fn add_account(&self, provider: Provider, address: &str) -> String {
        let account = Account::new(provider, address, self.state().quirks);
        let id = account.id.clone();
        self.state().accounts.push(account);
        id
    }

    pub fn deliver<'a>(&self, mails: impl IntoIterator<Item = &'a Mail>) {
        self.deliver_at(Utc::now(), mails);
    }

    /// With a `date` in the past, this is mail that was indexed late.
    pub fn deliver_at<'a>(&self, date: DateTime<Utc>, mails: impl IntoIterator<Item = &'a Mail>) {
        self.own(|account| mails.into_iter().for_each(|mail| account.receive(Email::parse(&mail.bytes(), date))));
    }

    /// Puts a mail in Sent, as somebody's mail program does.
    pub fn send_by_hand(&self, mail: &Mail) {
        self.own(|account| {
            account.file(Email { folders: vec![account.folder("sent")], ..Email::parse(&mail.bytes(), Utc::now()) });
        });
    }

    /// The webhook's delivery for a mail.
    pub fn announcement(&self, subject: &str) -> Value {
        let quirks = self.state().quirks;
        self.own(|account| {
            let email = account.email(subject).clone();
            if let Some(v2) = quirks.v2 {
                return account.v2_announcement(&email, v2);
            }
            let mut delivery = account.email_json(&email, "1_meta", false);
            delivery.as_object_mut().unwrap().retain(|key, _| !["id", "kind", "object", "folderIds"].contains(&&**key));
            (delivery["event"], delivery["email_id"]) = (json!("mail_received"), json!(email.id));
            delivery["is_complete"] = json!(false);
            delivery
        })
    }

    /// The subjects in the owner's `inbox`, `archive`, `drafts`, `sent` or `trash`, in order of delivery.
    pub fn subjects(&self, role: &str) -> Vec<String> {
        self.own(|account| account.in_role(role).map(|email| email.subject.clone()).collect())
    }

    /// Makes the next calls of a route such as `PUT /emails/{id}` go wrong. `*` is every route.
    /// `route` may also be a mail's id, for the calls about that mail.
    pub fn fail(&self, route: &str, times: usize, fault: Fault) {
        self.fail_after(route, 0, times, fault);
    }

    pub fn fail_after(&self, route: &str, after: usize, times: usize, fault: Fault) {
        self.state().injections.push(Injection { route: route.into(), after, times, fault });
    }

    pub fn heal(&self) {
        self.state().injections.clear();
    }

    /// The calls whose route, such as `GET /emails/{id}`, is this one.
    pub fn calls(&self, route: &str) -> Vec<Call> {
        self.state().calls.iter().filter(|call| call.route == route).cloned().collect()
    }
}

fn random_id() -> String {
    use base64::Engine as _;
    base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(rand::random::<[u8; 16]>())
}
