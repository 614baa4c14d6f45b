//! A small IMAP client that plays the owner: it fills a mailbox and looks at it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Mutex;

use chrono::{DateTime, Utc};

use super::PATIENCE;
use super::mail::{Mail, Stored};

pub const INBOX: &str = "INBOX";

/// One response, with its literals apart from its text.
#[derive(Default)]
pub struct Response {
    pub text: String,
    pub literals: Vec<Vec<u8>>,
    /// As it was sent.
    pub bytes: Vec<u8>,
}

impl Response {
    pub fn read(from: &mut impl BufRead) -> io::Result<Self> {
        let mut response = Self::default();
        loop {
            let line = read_line(from)?;
            response.text += String::from_utf8_lossy(&line).trim_end();
            response.bytes.extend(&line);
            let Some(length) = literal_length(&line) else { return Ok(response) };
            let mut literal = Vec::new();
            from.by_ref().take(length).read_to_end(&mut literal)?;
            response.bytes.extend(&literal);
            response.literals.push(literal);
        }
    }

    /// The number that follows a word such as `UID`.
    pub fn number(&self, name: &str) -> Option<u32> {
        self.text.split([' ', '(', ')', '[', ']']).skip_while(|word| *word != name).nth(1)?.parse().ok()
    }
}

pub fn read_line(from: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    if from.read_until(b'\n', &mut line)? == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(line) }
}

/// The length of the literal that this line announces.
pub fn literal_length(line: &[u8]) -> Option<u64> {
    let line = String::from_utf8_lossy(line);
    line.trim_end().strip_suffix('}')?.rsplit_once('{')?.1.trim_end_matches('+').parse().ok()
}

pub struct Mailbox {
    stream: Mutex<BufReader<TcpStream>>,
    pub archive: &'static str,
    pub drafts: &'static str,
}

impl Mailbox {
    pub fn open(port: u16, user: &str, password: &str, (archive, drafts): (&'static str, &'static str)) -> Self {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        let mailbox = Self { stream: Mutex::new(BufReader::new(stream)), archive, drafts };
        mailbox.command(format!("LOGIN \"{user}\" \"{password}\""));
        mailbox
    }

    /// Sends a command that must succeed, and returns every response to it.
    #[track_caller]
    pub fn command(&self, command: impl AsRef<[u8]>) -> Vec<Response> {
        let mut stream = self.stream.lock().unwrap();
        stream.get_mut().write_all(&[b"t ", command.as_ref(), b"\r\n"].concat()).unwrap();
        let mut responses = Vec::new();
        loop {
            let response = Response::read(&mut *stream).unwrap();
            let status = response.text.strip_prefix("t ").map(str::to_owned);
            responses.push(response);
            if let Some(status) = status {
                assert!(status.starts_with("OK"), "the IMAP server said: {status}");
                return responses;
            }
        }
    }

    pub fn deliver<'a>(&self, mails: impl IntoIterator<Item = &'a Mail>) {
        self.append(INBOX, "", Utc::now(), mails.into_iter().map(Mail::bytes));
    }

    /// Adds messages in order, all at once (RFC 3502).
    pub fn append(&self, folder: &str, flags: &str, at: DateTime<Utc>, messages: impl IntoIterator<Item = Vec<u8>>) {
        let mut command = format!("APPEND \"{folder}\"").into_bytes();
        for message in messages {
            write!(command, " ({flags}) \"{}\" {{{}+}}\r\n", at.format("%d-%b-%Y %T %z"), message.len()).unwrap();
            command.extend(message);
        }
        self.command(command);
    }

    /// A folder's messages by UID. Looking changes nothing.
    pub fn list(&self, folder: &str) -> Vec<Stored> {
        self.fetch(folder).into_iter().map(|(_, stored)| stored).collect()
    }

    pub fn subjects(&self, folder: &str) -> Vec<String> {
        self.list(folder).iter().map(Stored::subject).collect()
    }

    pub fn folders(&self) -> Vec<String> {
        let responses = self.command("LIST \"\" *").into_iter();
        let mut folders: Vec<_> = responses.map(|it| it.text).filter(|text| text.starts_with("* LIST")).collect();
        // Dovecot's order changes when a folder is first opened.
        folders.sort();
        folders
    }

    /// One of STATUS's numbers, such as `MESSAGES` or `UIDVALIDITY`.
    pub fn status(&self, folder: &str, item: &str) -> u32 {
        let responses = self.command(format!("STATUS \"{folder}\" ({item})"));
        responses.iter().find_map(|response| response.number(item)).unwrap()
    }

    pub fn flag(&self, folder: &str, subject: &str, flags: &str) {
        self.change(folder, subject, &[&format!("UID STORE # +FLAGS ({flags})")]);
    }

    pub fn drag(&self, folder: &str, subject: &str, to: &str) {
        self.change(folder, subject, &[&format!("UID MOVE # \"{to}\"")]);
    }

    pub fn delete(&self, folder: &str, subject: &str) {
        self.change(folder, subject, &["UID STORE # +FLAGS (\\Deleted)", "UID EXPUNGE #"]);
    }

    /// Runs commands in which `#` stands for the message's UID.
    fn change(&self, folder: &str, subject: &str, commands: &[&str]) {
        let found = self.fetch(folder).into_iter().find(|(_, stored)| stored.subject() == subject);
        let (uid, _) = found.unwrap_or_else(|| panic!("{folder} has no {subject:?}"));
        self.command(format!("SELECT \"{folder}\""));
        for command in commands {
            self.command(command.replace('#', &uid.to_string()));
        }
        self.command("UNSELECT");
    }

    fn fetch(&self, folder: &str) -> Vec<(u32, Stored)> {
        self.command(format!("EXAMINE \"{folder}\""));
        let responses = self.command("UID FETCH 1:* (FLAGS BODY.PEEK[])");
        self.command("UNSELECT");
        let parse = |mut response: Response| {
            let bytes = response.literals.pop()?;
            let flags = response.text.split_once("FLAGS (")?.1.split_once(')')?.0.split_whitespace();
            // \Recent belongs to the session, not to the mail.
            let flags = flags.filter(|flag| *flag != "\\Recent").map(str::to_owned).collect();
            Some((response.number("UID")?, Stored { flags, bytes }))
        };
        responses.into_iter().filter_map(parse).collect()
    }
}
