//! More than the daemon can take gets 503 with Retry-After, in bounded memory.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use crate::support::api::Api;
use crate::support::github::{Repository, deliver, hook_source, sign};
use crate::support::postroom::Postroom;
use crate::support::session::Session;
use crate::support::{PATIENCE, read_text, wait_until};

const MIB: usize = 1 << 20;

#[test]
fn a_gigabyte_of_bodies_at_once_gets_503_and_the_daemon_goes_on() {
    let mut postroom = Postroom::watching(hook_source());
    postroom.memory = 512 << 20;
    let daemon = postroom.start();
    let (at_rest, body) = (daemon.memory("VmHWM"), vec![b' '; 10 * MIB]);
    let (length, signature) = (body.len() + 1, sign(b"another body"));
    let head =
        format!("POST /hooks/github HTTP/1.0\r\nX-Hub-Signature-256: {signature}\r\nContent-Length: {length}\r\n\r\n");
    // Each lacks its last byte, so the daemon has to hold it or refuse it.
    let begin = |_| {
        let mut stream = TcpStream::connect(&daemon.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let _ = stream.write_all(head.as_bytes()).and_then(|()| stream.write_all(&body));
        stream
    };
    let streams: Vec<_> = (0..100).map(begin).collect();
    assert_eq!(daemon.get("/health").0, 200);

    let finish = |mut stream: TcpStream| {
        let mut answer = Vec::new();
        // A refusal comes early, and then the connection is reset.
        let _ = (stream.write_all(b" "), stream.read_to_end(&mut answer));
        String::from_utf8(answer).unwrap().to_lowercase()
    };
    let (refused, held): (Vec<_>, Vec<_>) =
        streams.into_iter().map(finish).partition(|answer| answer.contains(" 503 "));
    assert!(refused.len() > 50 && refused.iter().all(|answer| answer.contains("retry-after: 5")), "{held:?}");
    let grown = daemon.memory("VmHWM") - at_rest;
    assert!(grown < 200 << 20, "it grew by {grown} bytes");
    deliver(&daemon, &Repository::new().open("Tidy up", ""));
}

#[test]
fn events_that_swell_when_parsed_wait_for_a_locked_database_in_bounded_memory() {
    let mut postroom = Postroom::watching(hook_source());
    postroom.env("TOKIO_WORKER_THREADS", "2").memory = 256 << 20;
    let daemon = postroom.start();
    let api = Api::with_token(&daemon, read_text(&postroom.path("data/token")).trim());
    // About 20 MB as a tree.
    let body = format!(
        r#"{{"event_type":"web_message","content":"a","metadata":{{"a":[{}0]}}}}"#,
        r#"{"":0},"#.repeat(30_000)
    );
    let mut lock = Session::sqlite(&postroom);
    lock.run("BEGIN IMMEDIATE");
    let mut waiting = Vec::new();
    for _ in 0..20 {
        let (api, body) = (api.clone(), body.clone());
        waiting.push(thread::spawn(move || api.call("POST", "/event?wait=false", &body).status));
    }
    // Memory stops growing once all are parsed.
    let mut before = 0;
    wait_until("every event waits", || {
        thread::sleep(PATIENCE / 100);
        let now = daemon.memory("VmHWM");
        std::mem::replace(&mut before, now) == now
    });
    drop(lock);
    for status in waiting.into_iter().map(|sender| sender.join().unwrap()) {
        assert!([200, 202].contains(&status), "{status}");
    }
}
