//! The mail and the events, how they change, and how Graph shows them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use chrono::{DateTime, NaiveDateTime, SecondsFormat, Utc};
use mail_parser::{Address, MessageParser, MimeHeaders};
use serde_json::{Value, json};

use super::http::{Answer, Call, DENIED, INVALID, NOT_FOUND, Refused};
use super::{Event, Message, OWNER, Quirks, ReplyInDraft, State, Stored, now, random_id};

fn person(address: &str) -> Value {
    json!({ "emailAddress": { "address": address } })
}

fn people(header: Option<&Address<'_>>) -> Vec<Value> {
    header.iter().flat_map(|header| header.iter()).filter_map(|one| one.address()).map(person).collect()
}

/// The unfolded calendar part.
fn calendar_of(raw: &[u8]) -> Option<String> {
    let mail = MessageParser::default().parse(raw)?;
    let part = mail.parts.iter().find(|part| part.is_content_type("text", "calendar"))?;
    Some(part.text_contents()?.replace("\r\n ", ""))
}

/// The header, without the fields whose names begin so, and the body.
fn without(raw: &[u8], names: &[&str]) -> (String, String) {
    let text = String::from_utf8_lossy(raw);
    let (header, body) = text.split_once("\r\n\r\n").unwrap();
    let header = header.replace("\r\n ", " ");
    let kept = header.lines().filter(|line| !names.iter().any(|name| line.starts_with(name)));
    (kept.map(|line| format!("{line}\r\n")).collect(), body.into())
}

impl Event {
    pub(super) fn new(uid: &str, start: DateTime<Utc>, end: DateTime<Utc>) -> Self {
        let wrapped = hex::encode_upper([b"vCal-Uid\x01\0\0\0".as_slice(), uid.as_bytes(), b"\0"].concat());
        let fields = json!({
            "iCalUId": format!("040000008200E00074C5B7101A82E008{}{wrapped}", "0".repeat(48)),
            "type": "singleInstance", "isAllDay": false, "isCancelled": false, "showAs": "busy",
            "responseStatus": { "response": "organizer" }, "recurrence": null,
        });
        Self { id: random_id(), start, end, fields }
    }

    pub(super) fn json(&self, quirks: Quirks) -> Value {
        let is_local = quirks.windows_zones && self.fields["isAllDay"] == false;
        let (zone, name) =
            if is_local { (chrono_tz::America::Los_Angeles, "Pacific Standard Time") } else { (chrono_tz::UTC, "UTC") };
        let mut json = self.fields.clone();
        for (key, time) in [("start", self.start), ("end", self.end)] {
            let written = time.with_timezone(&zone).format("%Y-%m-%dT%H:%M:%S.0000000").to_string();
            json[key] = json!({ "dateTime": written, "timeZone": name });
        }
        json["id"] = json!(self.id);
        json
    }
}

impl Message {
    pub(super) fn json(&self) -> Value {
        let mail = MessageParser::default().parse(&self.mime.bytes).unwrap();
        let time = self.arrived.to_rfc3339_opts(SecondsFormat::Secs, true);
        let mut json = json!({
            "id": self.id, "parentFolderId": format!("{}=", self.folder), "subject": self.mime.subject(),
            "receivedDateTime": time, "sentDateTime": time, "lastModifiedDateTime": time,
            "isRead": self.is_read, "isDraft": self.folder == "drafts",
            "internetMessageId": self.mime.header("Message-ID"),
            "flag": { "flagStatus": if self.flagged { "flagged" } else { "notFlagged" } },
            "body": { "contentType": "text", "content": self.mime.text() },
        });
        json["from"] = json!(people(mail.from()).first());
        for (key, header) in [("toRecipients", mail.to()), ("ccRecipients", mail.cc()), ("bccRecipients", mail.bcc())] {
            json[key] = json!(people(header));
        }
        if self.event.is_some() {
            json["@odata.type"] = json!("#microsoft.graph.eventMessageRequest");
        }
        if self.reply == ReplyInDraft::MeetingResponse {
            json["@odata.type"] = json!("#microsoft.graph.eventMessageResponse");
        }
        json
    }

    pub(super) fn attachments(&self) -> Value {
        let calendar = json!({ "name": "reply.ics", "size": 512, "contentType": "text/calendar" });
        json!(Vec::from_iter((self.reply == ReplyInDraft::Attached).then_some(calendar)))
    }
}

impl State {
    pub(super) fn file(&mut self, folder: &'static str, bytes: Vec<u8>) -> &mut Message {
        let (id, mime) = (random_id(), Stored { flags: Vec::new(), bytes });
        self.changes.extend((folder == "inbox").then(|| id.clone()));
        let arrived = now();
        self.messages.push(Message {
            id,
            folder,
            mime,
            arrived,
            is_read: false,
            flagged: false,
            event: None,
            reply: ReplyInDraft::Kept,
            hidden: 0,
        });
        self.messages.last_mut().unwrap()
    }

    /// Exchange books an invitation as it arrives.
    pub(super) fn receive(&mut self, mut raw: Vec<u8>) {
        let event = calendar_of(&raw).filter(|it| it.contains("METHOD:REQUEST")).and_then(|calendar| {
            let value = |name: &str| calendar.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
            let time =
                |name: &str| Some(NaiveDateTime::parse_from_str(&value(name)?, "%Y%m%dT%H%M%SZ").ok()?.and_utc());
            let mut event = Event::new(&value("UID:")?, time("DTSTART:")?, time("DTEND:")?);
            event.fields["subject"] = json!(value("SUMMARY:"));
            event.fields["organizer"] = person(value("ORGANIZER")?.rsplit(':').next()?);
            event.fields["attendees"] = json!([person(OWNER)]);
            event.fields["showAs"] = json!("tentative");
            event.fields["responseStatus"] = json!({ "response": "notResponded" });
            Some(event)
        });
        if event.is_some() && self.quirks.no_calendar_part {
            let text = Stored { flags: Vec::new(), bytes: raw.clone() }.text();
            let header = without(&raw, &["Content-"]).0;
            raw = format!("{header}Content-Type: text/plain; charset=utf-8\r\n\r\n{text}\r\n").into_bytes();
        }
        self.file("inbox", raw).event = event.as_ref().map(|event| event.id.clone());
        self.events.extend(event);
    }

    pub(super) fn message(&mut self, id: &str) -> Result<&mut Message, Refused> {
        self.messages.iter_mut().find(|mail| mail.id == id && mail.folder != "purged").ok_or(NOT_FOUND)
    }

    pub(super) fn folder(&self, name: &str) -> Result<&'static str, Refused> {
        let known = ["inbox", "archive", "drafts", "sentitems", "deleteditems"].into_iter().find(|it| *it == name);
        known.filter(|name| *name != "archive" || !self.has_no_archive).ok_or((404, "ErrorFolderNotFound"))
    }

    pub(super) fn read_message(&mut self, call: &Call) -> Answer {
        call.allow("$select $expand")?;
        let mail = self.message(&call.ids[0])?.clone();
        let mut json = call.select(mail.json())?;
        let event = self.events.iter().find(|event| Some(&event.id) == mail.event.as_ref());
        let event = event.map(|event| event.json(self.quirks));
        if mail.event.is_some() && call.parameter("$select").is_none() {
            json["meetingMessageType"] = json!("meetingRequest");
            for (own, of_event) in [("startDateTime", "start"), ("endDateTime", "end"), ("recurrence", "recurrence")] {
                json[own] = json!(event.as_ref().map(|event| &event[of_event]));
            }
        }
        match call.parameter("$expand") {
            None => {}
            Some("microsoft.graph.eventMessage/event") if self.hides_calendar => return Err(DENIED),
            Some("microsoft.graph.eventMessage/event") => {
                json["event"] = json!(event.filter(|_| self.unbooked == 0));
                self.unbooked = self.unbooked.saturating_sub(1);
            }
            Some(_) => return Err(INVALID),
        }
        Ok((200, json.to_string()))
    }

    pub(super) fn read_mime(&mut self, call: &Call) -> Answer {
        call.allow("")?;
        let marks = self.quirks.reading_marks_read;
        let mail = self.message(&call.ids[0])?;
        mail.is_read |= marks;
        let text = String::from_utf8_lossy(&mail.mime.bytes).into_owned();
        let stamp = format!("X-MS-Has-Attach: {:x}\r\n", rand::random::<u64>());
        Ok((200, if self.quirks.rewrites_mime { stamp + &text } else { text }))
    }

    pub(super) fn move_message(&mut self, call: &Call) -> Answer {
        let folder = self.folder(call.json()?["destinationId"].as_str().ok_or(INVALID)?)?;
        let mail = self.message(&call.ids[0])?;
        mail.folder = folder;
        let json = mail.json();
        self.changes.push(call.ids[0].clone());
        Ok((201, json.to_string()))
    }

    /// Postroom may change nothing of a mail but this.
    pub(super) fn update(&mut self, call: &Call) -> Answer {
        if call.json()? != json!({ "isRead": false }) {
            return Err(INVALID);
        }
        let mail = self.message(&call.ids[0])?;
        mail.is_read = false;
        let json = mail.json();
        self.changes.push(call.ids[0].clone());
        Ok((200, json.to_string()))
    }

    pub(super) fn delete(&mut self, call: &Call) -> Answer {
        self.message(&call.ids[0])?.folder = "deleteditems";
        Ok((204, String::new()))
    }

    /// Files a mail that came as MIME.
    fn keep(&mut self, folder: &'static str, raw: &[u8]) -> Value {
        let Quirks { drops_headers, reply_in_draft, lag, .. } = self.quirks;
        let is_reply = calendar_of(raw).is_some_and(|calendar| calendar.contains("METHOD:REPLY"));
        let reply = if is_reply { reply_in_draft } else { ReplyInDraft::Kept };
        let is_response = reply == ReplyInDraft::MeetingResponse;
        let (mut header, body) = without(raw, if drops_headers || is_response { &["X-", "Message-ID"] } else { &[] });
        if is_response {
            header = header.replace("Subject: Re: ", "Subject: Accepted: ");
        }
        let mail = self.file(folder, format!("{header}\r\n{body}").into_bytes());
        (mail.hidden, mail.reply) = (lag, reply);
        mail.json()
    }

    pub(super) fn create_reply(&mut self, call: &Call) -> Answer {
        let raw = mime(call)?;
        self.message(&call.ids[0])?;
        if self.quirks.reply_in_draft == ReplyInDraft::Refused && calendar_of(&raw).is_some() {
            return Err(INVALID);
        }
        Ok((201, self.keep("drafts", &raw).to_string()))
    }

    pub(super) fn send_mail(&mut self, call: &Call) -> Answer {
        let raw = mime(call)?;
        if self.keep("sentitems", &raw)["toRecipients"] == json!([person(OWNER)]) {
            self.receive(raw.clone());
        }
        self.outgoing.push(Stored { flags: Vec::new(), bytes: raw });
        Ok((202, String::new()))
    }

    /// It mails the organiser unless it is told not to, and declining removes the event.
    pub(super) fn answer_event(&mut self, call: &Call, accepts: bool) -> Answer {
        let at = self.events.iter().position(|event| event.id == call.ids[0]).ok_or(NOT_FOUND)?;
        if call.json()?["sendResponse"] != false {
            self.outgoing.push(Stored { flags: Vec::new(), bytes: b"Subject: Exchange's own answer\r\n\r\n".to_vec() });
        }
        if accepts {
            self.events[at].fields["responseStatus"] = json!({ "response": "accepted" });
            self.events[at].fields["showAs"] = json!("busy");
        } else {
            self.events.remove(at);
        }
        for mail in self.messages.iter_mut().filter(|mail| mail.event.as_ref() == Some(&call.ids[0])) {
            if self.quirks.answering_removes_request {
                mail.folder = "deleteditems";
                self.changes.push(mail.id.clone());
            }
        }
        Ok((202, String::new()))
    }
}

fn mime(call: &Call) -> Result<Vec<u8>, Refused> {
    let raw = BASE64_STANDARD.decode(&call.body).ok().filter(|_| call.media_type == "text/plain");
    raw.ok_or((400, "ErrorMimeContentInvalidBase64String"))
}
