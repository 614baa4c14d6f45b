//! IMAP commands, each with a deadline, a receipt and a checked status.
//!
//! async-imap's own `fetch`, `search` and `store` turn a tagged NO into an empty success, which would
//! pass a cursor over mail that never came. So every command here goes through `run`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::ErrorKind;
use std::time::Duration;

use async_imap::imap_proto::{AttributeValue, Capability, MailboxDatum, RequestId, Response, ResponseCode};
use chrono::{DateTime, Utc};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout, timeout_at};

use super::framing;
use super::refusal::Throttle;
use super::transport::{Connection, SERVICE};
use super::wire::{self, quote, uid_sets};
use crate::domain::failure::Failure;
use crate::evidence::receipt::{Provenance, Receipts};

/// The deadline is for each response. This one is for a server that answers for ever.
const LONGEST_COMMAND: Duration = Duration::from_secs(30 * 60);
/// A large mail may take this long a byte beyond the deadline: 100 kB a second.
const TIME_PER_BYTE: Duration = Duration::from_micros(10);
/// A server that is listening ends IDLE at once.
const DONE_DEADLINE: Duration = Duration::from_secs(10);

pub struct Session {
    connection: Connection,
    throttle: Throttle,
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
    uid_next: Option<u32>,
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

    fn note(&mut self, attributes: &[AttributeValue<'_>]) {
        for attribute in attributes {
            match attribute {
                AttributeValue::Flags(flags) => self.flags = flags.iter().map(ToString::to_string).collect(),
                AttributeValue::Rfc822Size(size) => self.size = Some(*size),
                AttributeValue::InternalDate(date) => self.arrived = wire::internal_date(date),
                AttributeValue::BodySection { data: Some(body), .. } => self.body = Some(body.to_vec()),
                _ => {}
            }
        }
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
    pub async fn open(
        (connection, provenance): (Connection, Provenance),
        deadline: Duration,
        throttle: Throttle,
        receipts: &Receipts,
    ) -> Result<Self, Failure> {
        let mut session = Self {
            connection,
            throttle,
            capabilities: HashSet::new(),
            deadline,
            provenance,
            receipts: receipts.clone(),
            announced: false,
            broken: false,
        };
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
        let (tag, mut garbled) = (self.send(route, &line).await?, false);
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
                    // Passing over such a line would make a mail look absent.
                    return if garbled { answer.and(Err(not_understood(route))) } else { answer };
                }
                Event::Garbled => garbled = true,
                Event::Other => {}
            }
        }
    }

    async fn send(&mut self, route: &str, line: &str) -> Result<RequestId, Failure> {
        if std::mem::replace(&mut self.broken, true) {
            return Err(lost(route, ErrorKind::NotConnected));
        }
        self.throttle.check()?;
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
        let Ok(read) = timeout_at(until, self.connection.get_mut().next()).await else { return Ok(None) };
        let bytes = read.map_err(|e| lost(route, e.kind()))?;
        let parsed = Response::parse(&bytes).ok().map(|(_, response)| response);
        parsed.iter().for_each(see);
        // The status is read apart from the rest, which Exchange does not always spell by the grammar.
        if let Some((_, ok, text)) = framing::status(&bytes).filter(|(answered, ..)| *answered == tag.as_bytes()) {
            if ok {
                return Ok(Some(Event::Done(Ok(()))));
            }
            let said = String::from_utf8_lossy(text);
            let refusal = Failure::transient(format!("the server refused {route}: {said}"));
            return self.throttle.hear(&said).map_or(Ok(Some(Event::Done(Err(refusal)))), Err);
        }
        if let Some((b"*", false, text)) = framing::status(&bytes)
            && let Some(failure) = self.throttle.hear(&String::from_utf8_lossy(text))
        {
            return Err(failure);
        }
        let is_about_mail = |word: &[u8]| word.eq_ignore_ascii_case(b"FETCH") || word.eq_ignore_ascii_case(b"SEARCH");
        Ok(Some(match parsed {
            Some(Response::Continue(_)) => Event::Continue,
            Some(Response::MailboxData(MailboxDatum::Exists(_))) => {
                self.announced = true;
                Event::Other
            }
            None if bytes.split(u8::is_ascii_whitespace).take(3).any(is_about_mail) => Event::Garbled,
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
            _ => match code(response) {
                Some(ResponseCode::UidValidity(validity)) => selected.uid_validity = *validity,
                Some(ResponseCode::UidNext(next)) => selected.uid_next = Some(*next),
                _ => {}
            },
        });
        answer.await.map_err(|failure| {
            Failure::new(failure.kind, format!("cannot open {}: {failure}", wire::readable(folder)))
                .retry_after(failure.retry_after)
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

    /// The UIDs above this one.
    pub async fn after(&mut self, uid: u32) -> Result<Vec<u32>, Failure> {
        let mut later = self.search(&format!("UID {}:*", uid.saturating_add(1))).await?;
        // `n:*` names the last mail even when its UID is below n (RFC 3501 §6.4.8).
        later.retain(|&later| later > uid);
        Ok(later)
    }

    /// The UIDs of the folder's last `count` mails.
    pub async fn newest(&mut self, selected: Selected, count: usize) -> Result<Vec<u32>, Failure> {
        match selected.exists as usize {
            0 => Ok(Vec::new()),
            all => self.search(&format!("{}:*", all.saturating_sub(count) + 1)).await,
        }
    }

    /// Whether the server means to give out `uid` again, as it does after a restore.
    pub async fn has_gone_back(&mut self, selected: Selected, uid: u32) -> Result<bool, Failure> {
        let Some(next) = selected.uid_next.filter(|next| (1..=uid).contains(next)) else { return Ok(false) };
        // A UIDNEXT that is below a mail's UID is merely wrong.
        Ok(self.newest(selected, 1).await?.iter().all(|&last| last < next))
    }

    /// Those of `uids` that the selected folder holds, in rising order.
    pub async fn present(&mut self, uids: &[u32]) -> Result<Vec<u32>, Failure> {
        let (asked, mut found) = (HashSet::<&u32>::from_iter(uids), Vec::new());
        for set in uid_sets(uids) {
            found.extend(self.search(&format!("UID {set}")).await?.into_iter().filter(|uid| asked.contains(uid)));
        }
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
        let asked = HashSet::<&u32>::from_iter(uids);
        for set in uid_sets(uids) {
            let line = format!("UID FETCH {set} (UID {items})");
            let see = |response: &Response<'_>| {
                let Response::Fetch(_, attributes) = response else { return };
                let uid =
                    attributes.iter().find_map(|a| if let AttributeValue::Uid(uid) = a { Some(uid) } else { None });
                // A server may report other mail's flags at any time.
                if let Some(&uid) = uid.filter(|uid| asked.contains(uid)) {
                    found.entry(uid).or_default().note(attributes);
                }
            };
            self.run(Command { route: "UID FETCH", line, literal: None, bytes: largest }, see).await?;
        }
        Ok(())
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
        for set in uid_sets(uids) {
            let answer = self
                .command(verb, &format!("{set} {}", quote(folder)), |response| {
                    if let Some(ResponseCode::CopyUid(_, old, new)) = code(response) {
                        placed.extend(wire::uids(old).zip(wire::uids(new)).take(uids.len()));
                    }
                })
                .await;
            answer?;
        }
        Ok(placed)
    }

    /// Erases exactly these. It needs UIDPLUS: a plain EXPUNGE would also erase what the owner has marked.
    pub async fn expunge(&mut self, uids: &[u32]) -> Result<(), Failure> {
        for set in uid_sets(uids) {
            self.command("UID STORE", &format!("{set} +FLAGS.SILENT (\\Deleted)"), |_| {}).await?;
            self.command("UID EXPUNGE", &set, |_| {}).await?;
        }
        Ok(())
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
    /// An answer to FETCH or SEARCH that cannot be parsed.
    Garbled,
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

fn not_understood(route: &str) -> Failure {
    Failure::transient(format!("the server's answer to {route} could not be understood"))
}

fn lost(route: &str, kind: ErrorKind) -> Failure {
    Failure::transient(format!("the connection was lost during {route} ({kind})"))
}
