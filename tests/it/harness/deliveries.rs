//! GitHub's side of the load: signed deliveries from several connections, and which of them got their 200.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, sleep};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::PATIENCE;
use crate::support::github::{REPOSITORY, Repository, sign};
use crate::support::process::Port;

const SENDERS: usize = 3;

#[derive(Clone)]
struct Delivery {
    subject: String,
    body: String,
    pause: Duration,
    /// It is sent until it gets its 200, as some services do. The others are given up after one try.
    insistent: bool,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Delivery>,
    under_way: usize,
    /// By subject: whether it was acknowledged.
    sent: HashMap<String, bool>,
}

pub struct Deliveries {
    port: Port,
    repository: Repository,
    state: Arc<Mutex<State>>,
}

impl Deliveries {
    pub fn start(port: Port) -> Self {
        let state = Arc::<Mutex<State>>::default();
        for _ in 0..SENDERS {
            let (state, port) = (Arc::downgrade(&state), port.number);
            thread::spawn(move || keep_sending(&state, port));
        }
        Self { port, repository: Repository::new(), state }
    }

    fn next(&mut self, text: &str) -> Delivery {
        let (_, payload) = self.repository.open("Tidy up", text);
        let subject = format!("{REPOSITORY}#{} opened: Tidy up", payload["pull_request"]["number"]);
        self.state.lock().unwrap().sent.insert(subject.clone(), false);
        Delivery { subject, body: payload.to_string(), pause: Duration::ZERO, insistent: false }
    }

    /// They go out as soon as the daemon listens. Some go out twice.
    pub fn send(&mut self, count: usize, random: &mut StdRng) {
        for _ in 0..count {
            let pause = Duration::from_millis(random.random_range(0..60));
            let delivery = Delivery { pause, insistent: random.random(), ..self.next("It renames a variable.") };
            let times = if random.random_ratio(1, 4) { 2 } else { 1 };
            self.state.lock().unwrap().waiting.extend(vec![delivery; times]);
        }
    }

    /// Sends one now, large enough to need new room on disk. Returns its status, if one comes in time.
    pub fn send_one(&mut self, patience: Duration) -> Option<u16> {
        // Seeded, because triage reads it too, and must give the same verdict in every run.
        let mut random = StdRng::seed_from_u64(1);
        let noise: String = (0..1000).map(|_| format!("{:x} ", random.random::<u64>())).collect();
        let delivery = self.next(&noise);
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port.number)).expect("the daemon has gone");
        let status = post(stream, &delivery.body, patience).ok();
        self.state.lock().unwrap().sent.insert(delivery.subject, status == Some(200));
        status
    }

    pub fn are_out(&self) -> bool {
        let state = self.state.lock().unwrap();
        state.waiting.is_empty() && state.under_way == 0
    }

    pub fn acknowledged(&self) -> usize {
        self.state.lock().unwrap().sent.values().filter(|acknowledged| **acknowledged).count()
    }

    /// By subject: whether it was acknowledged.
    pub fn sent(&self) -> HashMap<String, bool> {
        self.state.lock().unwrap().sent.clone()
    }
}

fn keep_sending(state: &Weak<Mutex<State>>, port: u16) {
    while let Some(state) = state.upgrade() {
        let taken = {
            let mut state = state.lock().unwrap();
            state.waiting.pop_front().inspect(|_| state.under_way += 1)
        };
        sleep(taken.as_ref().map_or(Duration::ZERO, |delivery| delivery.pause) + Duration::from_millis(5));
        let Some(delivery) = taken else { continue };
        let answer = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).map(|to| post(to, &delivery.body, PATIENCE));
        let mut state = state.lock().unwrap();
        match answer {
            Ok(Ok(200)) => drop(state.sent.insert(delivery.subject, true)),
            Ok(_) if !delivery.insistent => {}
            _ => state.waiting.push_back(delivery),
        }
        state.under_way -= 1;
    }
}

fn post(mut stream: TcpStream, body: &str, patience: Duration) -> io::Result<u16> {
    stream.set_read_timeout(Some(patience))?;
    let (signature, length) = (sign(body.as_bytes()), body.len());
    let request = format!(
        "POST /hooks/github HTTP/1.0\r\nX-GitHub-Event: pull_request\r\nX-Hub-Signature-256: {signature}\r\n\
         Content-Length: {length}\r\n\r\n{body}"
    );
    stream.write_all(request.as_bytes())?;
    let mut status = [0; 12];
    stream.read_exact(&mut status)?;
    String::from_utf8_lossy(&status[9..]).parse().map_err(io::Error::other)
}
