//! A stand-in for one mailbox in Microsoft Graph. It keeps state, and refuses what Microsoft documents as refused.

mod http;
mod lists;
mod mailbox;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde_json::{Value, json};

use super::OWNER;
use super::mail::{Mail, Stored};
use super::oauth::{CLIENT_ID, CLIENT_SECRET, Provider, SignInService};
use super::postroom::Entry;
use super::receiver::Receiver;

/// The points that Microsoft leaves unconfirmed. The default gives the convenient answer to each.
#[derive(Clone, Copy, Default)]
pub struct Quirks {
    /// An invitation's MIME lacks the calendar part.
    pub no_calendar_part: bool,
    /// A mail's MIME differs from one request to the next.
    pub rewrites_mime: bool,
    /// A draft or a sent copy loses its Message-ID and its `X-` headers.
    pub drops_headers: bool,
    pub reply_in_draft: ReplyInDraft,
    /// Fetching a mail's MIME sets `isRead`.
    pub reading_marks_read: bool,
    /// How many listings leave out a new draft or sent copy.
    pub lag: u32,
    /// Pages are short or empty, and delta entries repeat, come in reverse, or hold only what changed.
    pub noisy_pages: bool,
    /// An expired delta token gets 400, and not 410.
    pub expires_with_400: bool,
    /// The calendar's view matches only the events that lie wholly inside it.
    pub containment: bool,
    /// Times are in a zone with a Windows name.
    pub windows_zones: bool,
    /// Setting a response moves the invitation to Deleted Items.
    pub answering_removes_request: bool,
}

/// What becomes of a draft that holds an iTIP REPLY.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ReplyInDraft {
    #[default]
    Kept,
    Refused,
    /// The calendar part is listed as an attachment.
    Attached,
    /// The draft, and a sent copy too, becomes a meeting response with a subject and a header of Exchange's own.
    MeetingResponse,
}

/// A call that succeeded. What is not JSON is null.
#[cfg_attr(not(feature = "full-tests"), expect(dead_code))]
pub struct Exchange {
    pub route: String,
    pub query: HashMap<String, String>,
    pub body: Value,
    pub answer: Value,
}

impl Quirks {
    /// The other answer to each.
    pub fn awkward() -> Self {
        Self {
            no_calendar_part: true,
            rewrites_mime: true,
            drops_headers: true,
            reply_in_draft: ReplyInDraft::Refused,
            reading_marks_read: true,
            lag: 2,
            noisy_pages: true,
            expires_with_400: true,
            containment: true,
            windows_zones: true,
            answering_removes_request: true,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Fault {
    Error(u16, &'static str),
    /// A proxy's HTML page.
    Page(u16),
    /// The call takes effect, and a gateway then answers 504.
    Unanswered,
}

#[derive(Clone)]
pub struct Message {
    pub id: String,
    /// Its well-known name.
    pub folder: &'static str,
    pub mime: Stored,
    pub arrived: DateTime<Utc>,
    pub is_read: bool,
    pub flagged: bool,
    /// The id of the event that Exchange has booked for it.
    event: Option<String>,
    /// What has become of its iTIP REPLY.
    reply: ReplyInDraft,
    /// How many more listings leave it out.
    hidden: u32,
}

#[derive(Clone)]
pub struct Event {
    pub id: String,
    pub start: DateTime<Utc>,
    pub end: DateTime<Utc>,
    /// Its other properties.
    pub fields: Value,
}

#[derive(Default)]
pub struct State {
    pub quirks: Quirks,
    pub has_no_archive: bool,
    /// How many more looks at an invitation show no event, because Exchange is slow to book it.
    pub unbooked: usize,
    /// The calendar is closed to this account, whatever its scopes.
    pub hides_calendar: bool,
    pub exchanges: Vec<Exchange>,
    pub messages: Vec<Message>,
    pub events: Vec<Event>,
    /// Every mail that has left the mailbox, as its recipient gets it.
    pub outgoing: Vec<Stored>,
    /// Each call's route, such as `GET /messages/{id}`.
    pub calls: Vec<(String, Instant)>,
    /// How links begin, if not with the host that was asked.
    pub link_base: Option<String>,
    /// Each with its route, or the id of its mail, and how often it is still to come.
    faults: Vec<(String, usize, Fault)>,
    /// The id of each mail that has come to the inbox, changed there or left it. A delta token counts these.
    changes: Vec<String>,
    /// Delta tokens of an earlier epoch have expired.
    epoch: usize,
    /// The later pages of the lists.
    pages: Vec<Value>,
}

pub struct Graph {
    pub server: Receiver,
    state: Arc<Mutex<State>>,
    pub sign_in: Arc<SignInService>,
}

impl Graph {
    pub fn start(quirks: Quirks) -> Self {
        let (server, sign_in) = (Receiver::start(), Arc::new(SignInService::start(Provider::Microsoft)));
        let state = Arc::new(Mutex::new(State { quirks, ..State::default() }));
        let (shared, tokens) = (state.clone(), sign_in.clone());
        server.answer_with(move |request| shared.lock().unwrap().respond(request, &tokens));
        Self { server, state, sign_in }
    }

    /// A `[[source]]` that signs in as an application, and starts from the first message.
    pub fn source(&self) -> Entry {
        let oauth = json!({
            "provider": "microsoft", "client_id": CLIENT_ID, "base_url": self.sign_in.url(),
            "application": true, "client_secret": CLIENT_SECRET, "tenant": "example.com",
        });
        let entry = Entry::new("graph").with("name", "desk").with("mailbox", OWNER).with("oauth", oauth);
        entry.with("api_url", self.server.url("/v1.0")).with("start", "all").with("poll", "200ms")
    }

    /// The same, for which a person signs in.
    pub fn delegated_source(&self) -> Entry {
        let oauth = json!({ "provider": "microsoft", "client_id": CLIENT_ID, "base_url": self.sign_in.url() });
        self.source().with("oauth", oauth)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn deliver<'a>(&self, mails: impl IntoIterator<Item = &'a Mail>) {
        mails.into_iter().for_each(|mail| self.state().receive(mail.bytes()));
    }

    /// Puts a mail in Sent Items, as somebody's mail program does.
    pub fn send_by_hand(&self, mail: &Mail) {
        self.state().file("sentitems", mail.bytes());
    }

    /// What a folder holds, in order of delivery.
    pub fn mails(&self, folder: &str) -> Vec<Stored> {
        self.state().messages.iter().filter(|mail| mail.folder == folder).map(|mail| mail.mime.clone()).collect()
    }

    pub fn subjects(&self, folder: &str) -> Vec<String> {
        self.mails(folder).iter().map(Stored::subject).collect()
    }

    /// Looks at, or changes, the first mail with this subject in a folder.
    pub fn with_mail<T>(&self, folder: &str, subject: &str, work: impl FnOnce(&mut Message) -> T) -> T {
        let mut state = self.state();
        let mail = state.messages.iter_mut().find(|mail| mail.folder == folder && mail.mime.subject() == subject);
        let mail = mail.unwrap();
        let result = work(mail);
        let change = (folder == "inbox" || mail.folder == "inbox").then(|| mail.id.clone());
        state.changes.extend(change);
        result
    }

    /// Adds an event of the owner's own. `fields` replace its usual properties.
    pub fn book(&self, start: DateTime<Utc>, length: TimeDelta, fields: Value) {
        let mut event = Event::new(&random_id(), start, start + length);
        fields.as_object().unwrap().iter().for_each(|(key, value)| event.fields[key] = value.clone());
        self.state().events.push(event);
    }

    pub fn expire_delta_tokens(&self) {
        self.state().epoch += 1;
    }

    /// Makes the next calls of a route go wrong. `route` may also be a mail's id, for the calls about that mail.
    pub fn fail(&self, route: &str, times: usize, fault: Fault) {
        self.state().faults.push((route.into(), times, fault));
    }

    pub fn heal(&self) {
        self.state().faults.clear();
    }

    /// When each call of this route came.
    pub fn calls(&self, route: &str) -> Vec<Instant> {
        self.state().calls.iter().filter(|call| call.0 == route).map(|call| call.1).collect()
    }
}

fn now() -> DateTime<Utc> {
    Utc::now().trunc_subsecs(0)
}

/// With the characters that a path must escape.
fn random_id() -> String {
    format!("AAk/{:x}+A==", rand::random::<u128>())
}
