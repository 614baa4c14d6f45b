//! IMAP commands, each with a deadline, a receipt and a checked status.
//!
//! async-imap's own `fetch`, `search` and `store` turn a tagged NO into an empty success, which would
//! pass a cursor over mail that never came. So every command here goes through `run`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::ErrorKind;
use std::time::Duration;

use async_imap::imap_proto::{AttributeValue, Capability, MailboxDatum, RequestId, Response, ResponseCode, Status};
use chrono::{DateTime, Utc};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::transport::{self, Connection, SERVICE};
use super::wire::{self, quote, uid_set};
use crate::config::source::ImapConfig;
use crate::config::value::Period;
use crate::evidence::receipt::{Provenance, Receipts};
use crate::failure::Failure;

/// The deadline is for each response. This one is for a server that answers for ever.
const LONGEST_COMMAND: Duration = Duration::from_secs(30 * 60);
/// A large mail may take this long a byte beyond the deadline: 100 kB a second.
const TIME_PER_BYTE: Duration = Duration::from_micros(10);
/// A server that is listening ends IDLE at once.
const DONE_DEADLINE: Duration = Duration::from_secs(10);

pub struct Session {
    connection: Connection,
    capabilities: HashSet<String>,
    deadline: Duration,
    provenance: Provenance,
    pub receipts: Receipts,
    /// The server has announced mail since the folder was selected.
    announced: bool,
    /// A command was left unfinished, so the next answer could be to that one.
    broken: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Selected {
    pub uid_validity: u32,
    pub exists: u32,
}

/// What FETCH said of one mail.
#[derive(Debug, Default)]
pub struct Fetched {
    flags: Vec<String>,
    pub size: Option<u32>,
    pub arrived: Option<DateTime<Utc>>,
    pub body: Option<Vec<u8>>,
}

impl Fetched {
    pub fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|set| set.eq_ignore_ascii_case(flag))
    }
}

struct Command<'a> {
    route: &'static str,
    line: String,
    literal: Option<&'a [u8]>,
    /// The most that one response is expected to carry.
    bytes: u32,
}

impl Session {
    pub async fn open(config: &ImapConfig, receipts: &Receipts) -> Result<Self, Failure> {
        let deadline = Period::or_seconds(config.timeout, 30);
        let (connection, provenance) = transport::log_in(config, deadline, receipts).await?;
        let (capabilities, receipts) = (HashSet::new(), receipts.clone());
        let mut session =
            Self { connection, capabilities, deadline, provenance, receipts, announced: false, broken: false };
        let mut capabilities = HashSet::new();
        session
            .command("CAPABILITY", "", |response| {
                let Response::Capabilities(list) = response else { return };
                capabilities.extend(list.iter().filter_map(|capability| match capability {
                    Capability::Atom(name) => Some(name.to_uppercase()),
                    _ => None,
                }));
            })
            .await?;
        session.capabilities = capabilities;
        // 163 and 126 refuse SELECT until they have had this. Others may refuse it, and need not.
        if session.can("ID") {
            let identity = concat!(r#"("name" "postroom" "version" ""#, env!("CARGO_PKG_VERSION"), r#"")"#);
            let answer = session.command("ID", identity, |_| {}).await;
            drop(session.tolerate(answer)?);
        }
        Ok(session)
    }

    pub fn can(&self, capability: &str) -> bool {
        self.capabilities.contains(capability)
    }

    pub fn is_broken(&self) -> bool {
        self.broken
    }

    /// Sorts a refusal, after which the session goes on, from a lost connection.
    pub fn tolerate<T>(&self, answer: Result<T, Failure>) -> Result<Result<T, Failure>, Failure> {
        if self.broken { answer.map(Ok) } else { Ok(answer) }
    }

    /// Runs `verb arguments`, and shows `see` each response.
    pub async fn command(
        &mut self,
        verb: &'static str,
        arguments: &str,
        see: impl FnMut(&Response<'_>),
    ) -> Result<(), Failure> {
        let line = format!("{verb} {arguments}").trim_end().to_owned();
        self.run(Command { route: verb, line, literal: None, bytes: 0 }, see).await
    }

    async fn run(&mut self, command: Command<'_>, mut see: impl FnMut(&Response<'_>)) -> Result<(), Failure> {
        let Command { route, line, mut literal, bytes } = command;
        let mut call = self.receipts.begin(SERVICE, route);
        call.receipt.provenance = self.provenance;
        let tag = self.send(route, &line).await?;
        let (last_moment, patience) = (Instant::now() + LONGEST_COMMAND, self.deadline + TIME_PER_BYTE * bytes);
        loop {
            let until = last_moment.min(Instant::now() + patience);
            let event = self.next(route, &tag, until, &mut see).await?.ok_or_else(|| silence(route))?;
            match event {
                Event::Continue => {
                    let (stream, bytes) = (self.connection.get_mut(), literal.take().unwrap_or_default());
                    let sending =
                        async { stream.write_all(&[bytes, b"\r\n"].concat()).await.and(stream.flush().await) };
                    timeout(self.deadline, sending)
                        .await
                        .map_err(|_| silence(route))?
                        .map_err(|e| lost(route, e.kind()))?;
                }
                Event::Done(answer) => {
                    self.broken = false;
                    call.answered(answer.is_ok());
                    return answer;
                }
                Event::Other => {}
            }
        }
    }

    async fn send(&mut self, route: &str, line: &str) -> Result<RequestId, Failure> {
        if std::mem::replace(&mut self.broken, true) {
            return Err(lost(route, ErrorKind::NotConnected));
        }
        let sent = timeout(self.deadline, self.connection.run_command(line)).await;
        sent.map_err(|_| silence(route))?.map_err(|_| lost(route, ErrorKind::BrokenPipe))
    }

    /// The next response, or None when `until` comes first.
    async fn next(
        &mut self,
        route: &str,
        tag: &RequestId,
        until: Instant,
        see: &mut impl FnMut(&Response<'_>),
    ) -> Result<Option<Event>, Failure> {
        let Ok(read) = timeout_at(until, self.connection.read_response()).await else { return Ok(None) };
        // A parse error's text quotes the whole buffer, mail included, so only its kind is kept.
        let data = read.map_err(|e| lost(route, e.kind()))?.ok_or_else(|| lost(route, ErrorKind::UnexpectedEof))?;
        see(data.parsed());
        Ok(Some(match data.parsed() {
            Response::Continue(_) => Event::Continue,
            Response::Done { tag: answered, status: Status::Ok, .. } if answered == tag => Event::Done(Ok(())),
            Response::Done { tag: answered, outcome, .. } if answered == tag => {
                let said = outcome.information.as_deref().unwrap_or("no reason given");
                Event::Done(Err(Failure::transient(format!("the server refused {route}: {said}"))))
            }
            Response::MailboxData(MailboxDatum::Exists(_)) => {
                self.announced = true;
                Event::Other
            }
            _ => Event::Other,
        }))
    }

    /// Never leave a folder by CLOSE: it erases every mail that the owner has marked as deleted.
    pub async fn select(&mut self, folder: &str, access: Access) -> Result<Selected, Failure> {
        let mut selected = Selected::default();
        let verb = if access == Access::Write { "SELECT" } else { "EXAMINE" };
        let name = quote(folder);
        let answer = self.command(verb, &name, |response| match response {
            Response::MailboxData(MailboxDatum::Exists(count)) => selected.exists = *count,
            _ => {
                if let Some(ResponseCode::UidValidity(validity)) = code(response) {
                    selected.uid_validity = *validity;
                }
            }
        });
        answer.await.map_err(|failure| {
            Failure::new(failure.kind, format!("cannot open {}: {failure}", wire::readable(folder)))
        })?;
        self.announced = false;
        Ok(selected)
    }

    /// In rising order.
    pub async fn search(&mut self, criteria: &str) -> Result<Vec<u32>, Failure> {
        let mut found = Vec::new();
        self.command("UID SEARCH", criteria, |response| {
            if let Response::MailboxData(MailboxDatum::Search(uids)) = response {
                found.extend(uids);
            }
        })
        .await?;
        found.sort_unstable();
        found.dedup();
        Ok(found)
    }

    /// Those of `uids` that the selected folder holds.
    pub async fn present(&mut self, uids: &[u32]) -> Result<Vec<u32>, Failure> {
        if uids.is_empty() {
            return Ok(Vec::new());
        }
        let mut found = self.search(&format!("UID {}", uid_set(uids.iter().copied()))).await?;
        found.retain(|uid| uids.contains(uid));
        Ok(found)
    }

    /// Fetches `items` into `found`, which keeps what came before a failure. `largest` is the largest body's size.
    pub async fn fetch_into(
        &mut self,
        found: &mut BTreeMap<u32, Fetched>,
        uids: &[u32],
        items: &str,
        largest: u32,
    ) -> Result<(), Failure> {
        if uids.is_empty() {
            return Ok(());
        }
        let line = format!("UID FETCH {} (UID {items})", uid_set(uids.iter().copied()));
        self.run(Command { route: "UID FETCH", line, literal: None, bytes: largest }, |response| {
            let Response::Fetch(_, attributes) = response else { return };
            let uid = attributes.iter().find_map(|a| if let AttributeValue::Uid(uid) = a { Some(*uid) } else { None });
            // A server may report other mail's flags at any time.
            let Some(mail) = uid.filter(|uid| uids.contains(uid)).map(|uid| found.entry(uid).or_default()) else {
                return;
            };
            for attribute in attributes {
                match attribute {
                    AttributeValue::Flags(flags) => mail.flags = flags.iter().map(ToString::to_string).collect(),
                    AttributeValue::Rfc822Size(size) => mail.size = Some(*size),
                    AttributeValue::InternalDate(date) => mail.arrived = wire::internal_date(date),
                    AttributeValue::BodySection { data: Some(body), .. } => mail.body = Some(body.to_vec()),
                    _ => {}
                }
            }
        })
        .await
    }

    pub async fn fetch(&mut self, uids: &[u32], items: &str, largest: u32) -> Result<BTreeMap<u32, Fetched>, Failure> {
        let mut found = BTreeMap::new();
        self.fetch_into(&mut found, uids, items, largest).await?;
        Ok(found)
    }

    /// Runs UID MOVE or UID COPY. Returns the new UID of each old one, as far as the server tells (RFC 4315).
    pub async fn place_in(
        &mut self,
        verb: &'static str,
        uids: &[u32],
        folder: &str,
    ) -> Result<HashMap<u32, u32>, Failure> {
        let mut placed = HashMap::new();
        let arguments = format!("{} {}", uid_set(uids.iter().copied()), quote(folder));
        self.command(verb, &arguments, |response| {
            if let Some(ResponseCode::CopyUid(_, old, new)) = code(response) {
                placed.extend(wire::uids(old).zip(wire::uids(new)).take(uids.len()));
            }
        })
        .await?;
        Ok(placed)
    }

    /// Erases exactly these. It needs UIDPLUS: a plain EXPUNGE would also erase what the owner has marked.
    pub async fn expunge(&mut self, uids: &[u32]) -> Result<(), Failure> {
        let set = uid_set(uids.iter().copied());
        self.command("UID STORE", &format!("{set} +FLAGS.SILENT (\\Deleted)"), |_| {}).await?;
        self.command("UID EXPUNGE", &set, |_| {}).await
    }

    /// Returns the mail's UID, if the server tells.
    pub async fn append(&mut self, folder: &str, flags: &str, mail: &[u8]) -> Result<Option<u32>, Failure> {
        let mut uid = None;
        let line = format!("APPEND {} ({flags}) {{{}}}", quote(folder), mail.len());
        self.run(Command { route: "APPEND", line, literal: Some(mail), bytes: 0 }, |response| {
            if let Some(ResponseCode::AppendUid(_, set)) = code(response) {
                uid = wire::uids(set).next();
            }
        })
        .await?;
        Ok(uid)
    }

    /// Makes the next `idle` return at once.
    pub fn expect_mail(&mut self) {
        self.announced = true;
    }

    /// Waits until the server announces mail or ends the wait, for `renewal` at most.
    pub async fn idle(&mut self, renewal: Duration) -> Result<(), Failure> {
        const ROUTE: &str = "IDLE";
        if self.announced {
            return Ok(());
        }
        let tag = self.send(ROUTE, ROUTE).await?;
        let (mut idling, mut ending, mut until) = (false, false, Instant::now() + self.deadline);
        loop {
            let event = self.next(ROUTE, &tag, until, &mut |_| {}).await?;
            match event {
                Some(Event::Done(answer)) => {
                    self.broken = false;
                    return answer;
                }
                Some(Event::Continue) if !idling => (idling, until) = (true, Instant::now() + renewal),
                None if !idling || ending => return Err(silence(ROUTE)),
                _ => {}
            }
            if idling && !ending && (self.announced || Instant::now() >= until) {
                (ending, until) = (true, Instant::now() + self.deadline.min(DONE_DEADLINE));
                let sent = timeout_at(until, self.connection.run_command_untagged("DONE")).await;
                sent.map_err(|_| silence(ROUTE))?.map_err(|_| lost(ROUTE, ErrorKind::BrokenPipe))?;
            }
        }
    }

    pub async fn logout(mut self) {
        // The work is done, so a failed goodbye changes nothing and needs no receipt.
        self.receipts = Receipts::default();
        let _ = timeout(Duration::from_secs(1), self.command("LOGOUT", "", |_| {})).await;
    }
}

enum Event {
    Continue,
    Done(Result<(), Failure>),
    Other,
}

fn code<'r>(response: &'r Response<'_>) -> Option<&'r ResponseCode<'r>> {
    match response {
        Response::Data { outcome, .. } | Response::Done { outcome, .. } => outcome.code.as_ref(),
        _ => None,
    }
}

fn silence(route: &str) -> Failure {
    Failure::transient(format!("the server did not answer {route} in time"))
}

fn lost(route: &str, kind: ErrorKind) -> Failure {
    Failure::transient(match kind {
        ErrorKind::Other => format!("the server's answer to {route} could not be understood"),
        _ => format!("the connection was lost during {route} ({kind})"),
    })
}
