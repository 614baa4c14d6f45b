//! An IMAP proxy that makes a sound server misbehave.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use regex::{Captures, Regex, Replacer};

use super::dovecot::Dovecot;
use super::imap::{Response, literal_length, read_line};
use super::postroom::Entry;

/// Commands are named without `UID`.
#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Once: keeps the command from the server, then says nothing more and keeps the socket open.
    MuteBefore(&'static str),
    /// Once: performs the command, then says nothing more and keeps the socket open. IDLE is accepted first.
    MuteAfter(&'static str),
    /// Once: performs the command, then closes the connection instead of answering.
    CutAfter(&'static str),
    /// Once: closes the connection instead of handing over this UID's body.
    CutAtBody(u32),
    /// Gives every mail's size as 1,000 bytes.
    UnderstateSizes,
    /// Answers NO, and does not perform it.
    Refuse(&'static str),
    /// Answers with these words, and does not perform it.
    Answer(&'static str, &'static str),
    /// Fails every FETCH that would show these words of a mail, by a NO or by hanging up.
    Damaged {
        words: &'static str,
        hangs_up: bool,
    },
    /// Names the new UIDs of a move or a copy in the opposite order, as Yahoo has.
    ReverseCopyUid,
    /// Leaves this UID out of every search.
    HideFromSearch(u32),
    /// Lists a folder whose name has a tab and no quotes, ends COPYUID without text, and knows no arrival time.
    ExchangeGrammar,
    /// Leaves out this UID's body, and ends the FETCH with this status.
    WithholdBody {
        uid: u32,
        status: &'static str,
    },
    /// Opens no folder until the client has sent ID after logging in, as 163.com does.
    DemandId,
    AnnounceTwice,
    /// Lists this many more folders, and after them one that is marked for drafts and named `Last`.
    ListMore(usize),
    /// Closes each new connection at once.
    Down,
}

#[derive(Default)]
struct State {
    faults: Vec<Fault>,
    sessions: Vec<Session>,
    commands: Vec<String>,
    stopped: bool,
}

struct Session {
    client: TcpStream,
    open: bool,
    identified: bool,
    mute: bool,
    /// The tag and name of the command under way.
    command: Option<(String, String)>,
    /// What to say in place of the server's OK.
    status: Option<&'static str>,
}

pub struct Proxy {
    pub port: u16,
    source: Entry,
    state: Arc<Mutex<State>>,
}

impl Proxy {
    pub fn start(dovecot: &Dovecot) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let (port, upstream) = (listener.local_addr().unwrap().port(), dovecot.port.number);
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if shared.lock().unwrap().stopped {
                    return;
                }
                // A connection that fails here is closed, which the client sees.
                let _ = connect(&shared, client, upstream);
            }
        });
        Self { port, source: dovecot.source().with("port", port), state }
    }

    /// Dovecot's `[[source]]`, by way of this proxy.
    pub fn source(&self) -> Entry {
        self.source.clone()
    }

    pub fn inject(&self, fault: Fault) {
        self.state.lock().unwrap().faults.push(fault);
    }

    /// Whether every fault that happens once has happened, and no other is in force.
    pub fn is_sound(&self) -> bool {
        self.state.lock().unwrap().faults.is_empty()
    }

    pub fn heal(&self) {
        self.state.lock().unwrap().faults.clear();
    }

    /// Closes every connection, after these last words.
    pub fn hang_up(&self, farewell: &str) {
        for session in self.state.lock().unwrap().sessions.iter_mut().filter(|session| session.open) {
            let _ = session.client.write_all(farewell.as_bytes());
            session.close();
        }
    }

    pub fn open_connections(&self) -> usize {
        self.state.lock().unwrap().sessions.iter().filter(|session| session.open).count()
    }

    pub fn is_idling(&self) -> bool {
        let idling = |session: &Session| session.open && session.command.as_ref().is_some_and(|c| c.1 == "IDLE");
        self.state.lock().unwrap().sessions.iter().any(idling)
    }

    /// How often the client sent this command, whether or not it reached the server.
    pub fn count(&self, verb: &str) -> usize {
        self.state.lock().unwrap().commands.iter().filter(|sent| *sent == verb).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.lock().unwrap().stopped = true;
        self.hang_up("");
        // Wakes the thread that accepts.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

impl Session {
    fn close(&mut self) {
        self.open = false;
        let _ = self.client.shutdown(Shutdown::Both);
    }
}

fn connect(state: &Arc<Mutex<State>>, client: TcpStream, upstream: u16) -> io::Result<()> {
    let mut locked = state.lock().unwrap();
    if locked.faults.contains(&Fault::Down) {
        return Ok(());
    }
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, upstream))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, from_server) = (client.try_clone()?, server.try_clone()?);
    let id = locked.sessions.len();
    locked.sessions.push(Session { client, open: true, identified: false, mute: false, command: None, status: None });

    let shared = state.clone();
    thread::spawn(move || {
        let _ = relay_commands(&shared, id, BufReader::new(from_client), &server);
        let _ = server.shutdown(Shutdown::Both);
        shared.lock().unwrap().sessions[id].close();
    });
    let shared = state.clone();
    thread::spawn(move || {
        let mut from_server = BufReader::new(from_server);
        while let Ok(response) = Response::read(&mut from_server) {
            shared.lock().unwrap().relay_response(id, response);
        }
        let session = &mut shared.lock().unwrap().sessions[id];
        if !session.mute {
            session.close();
        }
    });
    Ok(())
}

fn relay_commands(
    state: &Mutex<State>,
    id: usize,
    mut client: BufReader<TcpStream>,
    mut server: &TcpStream,
) -> io::Result<()> {
    loop {
        let mut line = read_line(&mut client)?;
        if !state.lock().unwrap().admit(id, &String::from_utf8_lossy(&line))? {
            continue;
        }
        server.write_all(&line)?;
        while let Some(length) = literal_length(&line) {
            io::copy(&mut client.by_ref().take(length), &mut server)?;
            line = read_line(&mut client)?;
            server.write_all(&line)?;
        }
    }
}

impl State {
    /// Whether the line goes on to the server.
    fn admit(&mut self, id: usize, line: &str) -> io::Result<bool> {
        let session = &mut self.sessions[id];
        let mut words = line.split_whitespace().filter(|word| !word.eq_ignore_ascii_case("UID"));
        let (Some(tag), Some(verb), false) = (words.next(), words.next(), session.mute) else {
            return Ok(!session.mute);
        };
        let verb = verb.to_uppercase();
        self.commands.push(verb.clone());
        if let Some(at) = self.faults.iter().position(|fault| matches!(fault, Fault::MuteBefore(v) if *v == verb)) {
            self.faults.remove(at);
            session.mute = true;
            return Ok(false);
        }
        match verb.as_str() {
            "LOGIN" | "AUTHENTICATE" => session.identified = false,
            "ID" => session.identified = true,
            _ => {}
        }
        let refusal = self.faults.iter().find_map(|fault| match fault {
            Fault::Refuse(refused) if *refused == verb => Some("NO Not now"),
            Fault::Answer(answered, words) if *answered == verb => Some(*words),
            Fault::DemandId if !session.identified && matches!(&*verb, "SELECT" | "EXAMINE") => Some("NO Unsafe Login"),
            _ => None,
        });
        match refusal {
            Some(reason) => session.client.write_all(format!("{tag} {reason}\r\n").as_bytes())?,
            None => session.command = Some((format!("{tag} "), verb)),
        }
        Ok(refusal.is_none())
    }

    fn relay_response(&mut self, id: usize, response: Response) {
        let session = &mut self.sessions[id];
        if session.mute {
            return;
        }
        let (tag, verb) = session.command.clone().unwrap_or_default();
        let is_last = !tag.is_empty() && response.text.starts_with(&tag);
        let idle_begins = verb == "IDLE" && response.text.starts_with('+');
        let mut bytes = response.bytes.clone();
        self.faults.retain(|fault| match *fault {
            Fault::MuteAfter(after) if after == verb && (is_last || idle_begins) => {
                session.mute = true;
                if is_last {
                    bytes.clear();
                }
                false
            }
            Fault::CutAfter(after) if after == verb && is_last => {
                session.close();
                false
            }
            Fault::CutAtBody(uid) if response.number("UID") == Some(uid) && response.text.contains("BODY[]") => {
                session.close();
                false
            }
            Fault::UnderstateSizes => {
                if let Some(size) = response.number("RFC822.SIZE") {
                    let text = response.text.replace(&format!("RFC822.SIZE {size}"), "RFC822.SIZE 1000");
                    bytes = format!("{text}\r\n").into_bytes();
                }
                true
            }
            Fault::WithholdBody { uid, status } if response.number("UID") == Some(uid) => {
                if response.text.contains("BODY[]") {
                    session.status = Some(status);
                    bytes.clear();
                }
                true
            }
            Fault::ListMore(count) if verb == "LIST" && is_last => {
                let more: String = (0..count).map(|n| format!("* LIST () \"/\" Folder{n}\r\n")).collect();
                bytes = [more.as_bytes(), b"* LIST (\\Drafts) \"/\" Last\r\n", &response.bytes].concat();
                true
            }
            Fault::Damaged { words, hangs_up }
                if response.literals.iter().any(|it| String::from_utf8_lossy(it).contains(words)) =>
            {
                if hangs_up {
                    session.close();
                }
                session.status = Some("NO");
                bytes.clear();
                true
            }
            Fault::ReverseCopyUid => {
                let reverse = |found: &Captures<'_>| {
                    let [first, last] = [2, 3].map(|group| found[group].parse::<u32>().unwrap());
                    let uids: Vec<_> = (first..=last).rev().map(|uid| uid.to_string()).collect();
                    format!("{}{}]", &found[1], uids.join(","))
                };
                rewrite(&mut bytes, r"(\[COPYUID \d+ \S+ )(\d+):(\d+)\]", reverse);
                true
            }
            Fault::HideFromSearch(uid) if response.text.starts_with("* SEARCH") => {
                rewrite(&mut bytes, &format!(r" {uid}\b"), "");
                true
            }
            Fault::ExchangeGrammar => {
                rewrite(&mut bytes, r#"INTERNALDATE "[^"]*""#, "INTERNALDATE NIL");
                rewrite(&mut bytes, r"(\[COPYUID [^\]]*\])[^\r]*", "$1");
                if verb == "LIST" && is_last {
                    bytes.splice(..0, *b"* LIST (\\HasNoChildren) \"/\" Odd\tfolder\r\n");
                }
                true
            }
            Fault::AnnounceTwice if response.text.ends_with(" EXISTS") => {
                bytes.extend(&response.bytes);
                true
            }
            _ => true,
        });
        if is_last {
            session.command = None;
            if let Some(status) = session.status.take() {
                bytes = format!("{tag}{status} Some messages could not be read\r\n").into_bytes();
            }
        }
        // A client that has gone is noticed by the thread that reads from it.
        let _ = session.client.write_all(&bytes);
    }
}

fn rewrite(bytes: &mut Vec<u8>, pattern: &str, replacement: impl Replacer) {
    *bytes = Regex::new(pattern).unwrap().replace(&String::from_utf8_lossy(bytes), replacement).as_bytes().to_vec();
}
