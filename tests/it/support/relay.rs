//! A TCP relay that stands for a bad network. It knows no protocol, so it can break one at any byte.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

const TRICKLE_BYTES: usize = 256;
const TRICKLE_PAUSE: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// The server gets half of the command.
    InCommand,
    /// The same, but only where the words are all of the command.
    #[cfg_attr(not(feature = "full-tests"), expect(dead_code))]
    BareCommand,
    /// The server gets all of it, and the client half of what comes first in answer.
    InAnswer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Break {
    Cut,
    /// Nothing more passes either way, and both sockets stay open.
    Mute,
}

/// What happens once, to the connection on which a client sends `words`.
#[derive(Clone, Copy, Debug)]
pub struct Mishap {
    pub words: &'static str,
    /// How often the words pass unharmed before that.
    pub after: usize,
    pub moment: Moment,
    pub how: Break,
}

#[derive(Default)]
struct State {
    mishap: Option<Mishap>,
    happened: bool,
    links: Vec<Weak<Link>>,
    down: bool,
    slow: bool,
    stopped: bool,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    mute: AtomicBool,
    in_answer: Mutex<Option<Break>>,
}

pub struct Relay {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Relay {
    /// To this port on loopback.
    pub fn start(upstream: u16) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.lock().unwrap().stopped) {
                // A connection that fails here is closed, which the client sees.
                let _ = connect(&state, client, upstream);
            }
        });
        relay
    }

    pub fn inject(&self, mishap: Mishap) {
        let mut state = self.state.lock().unwrap();
        (state.mishap, state.happened) = (Some(mishap), false);
    }

    pub fn has_happened(&self) -> bool {
        self.state.lock().unwrap().happened
    }

    /// Breaks every open connection. New ones are sound.
    pub fn break_all(&self, how: Break) {
        self.state.lock().unwrap().links.iter().filter_map(Weak::upgrade).for_each(|link| link.suffer(how));
    }

    /// While it is down, each new connection is closed at once.
    pub fn set_down(&self, down: bool) {
        self.state.lock().unwrap().down = down;
    }

    /// While it is slow, bytes pass a few at a time.
    pub fn set_slow(&self, slow: bool) {
        self.state.lock().unwrap().slow = slow;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.lock().unwrap().stopped = true;
        self.break_all(Break::Cut);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn connect(state: &Arc<Mutex<State>>, client: TcpStream, upstream: u16) -> io::Result<()> {
    let mut locked = state.lock().unwrap();
    if locked.down {
        return Ok(());
    }
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, upstream))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let link = Arc::new(Link { client, server, mute: AtomicBool::new(false), in_answer: Mutex::new(None) });
    locked.links.retain(|link| link.strong_count() > 0);
    locked.links.push(Arc::downgrade(&link));
    for from_client in [true, false] {
        let (state, link) = (state.clone(), link.clone());
        thread::spawn(move || {
            let _ = link.pass(&state, from_client);
            // A mute line does not tell the client that the server has gone, either.
            if from_client || !link.mute.load(SeqCst) {
                link.suffer(Break::Cut);
            }
        });
    }
    Ok(())
}

impl Link {
    fn suffer(&self, how: Break) {
        match how {
            Break::Mute => self.mute.store(true, SeqCst),
            Break::Cut => drop([&self.client, &self.server].map(|stream| stream.shutdown(Shutdown::Both))),
        }
    }

    fn pass(&self, state: &Mutex<State>, from_client: bool) -> io::Result<()> {
        let (mut from, mut to) = if from_client { (&self.client, &self.server) } else { (&self.server, &self.client) };
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from.read(&mut buffer)?;
            if length == 0 {
                return Ok(());
            } else if self.mute.load(SeqCst) {
                continue;
            }
            let bytes = &buffer[..length];
            let broken =
                if from_client { self.on_command(state, bytes) } else { self.in_answer.lock().unwrap().take() };
            if let Some(how) = broken {
                let _ = to.write_all(&bytes[..length / 2]);
                self.suffer(how);
                state.lock().unwrap().happened = true;
            } else if state.lock().unwrap().slow {
                for piece in bytes.chunks(TRICKLE_BYTES) {
                    thread::sleep(TRICKLE_PAUSE);
                    to.write_all(piece)?;
                }
            } else {
                to.write_all(bytes)?;
            }
        }
    }

    fn on_command(&self, state: &Mutex<State>, bytes: &[u8]) -> Option<Break> {
        let mishap = state.lock().unwrap().mishap.take_if(|mishap| {
            let found = match mishap.moment {
                Moment::BareCommand => bytes == mishap.words.as_bytes(),
                _ => memchr::memmem::find(bytes, mishap.words.as_bytes()).is_some(),
            };
            let due = found && mishap.after == 0;
            mishap.after = mishap.after.saturating_sub(found.into());
            due
        })?;
        if mishap.moment == Moment::InAnswer {
            *self.in_answer.lock().unwrap() = Some(mishap.how);
        }
        (mishap.moment != Moment::InAnswer).then_some(mishap.how)
    }
}
