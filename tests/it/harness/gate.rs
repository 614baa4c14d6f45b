//! A receiver that can hold one request unanswered, which holds the daemon at a known step.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use crate::support::receiver::Receiver;

#[derive(Default)]
struct State {
    closed: AtomicBool,
    holding: AtomicBool,
    refusing: AtomicBool,
}

pub struct Gate {
    pub receiver: Receiver,
    state: Arc<State>,
}

impl Gate {
    pub fn answering(body: String) -> Self {
        let gate = Self { receiver: Receiver::start(), state: Arc::default() };
        let state = gate.state.clone();
        gate.receiver.answer_with(move |_| {
            while state.closed.load(SeqCst) {
                state.holding.store(true, SeqCst);
                sleep(Duration::from_millis(1));
            }
            state.holding.store(false, SeqCst);
            (if state.refusing.load(SeqCst) { 503 } else { 200 }, body.clone())
        });
        gate
    }

    pub fn set_closed(&self, closed: bool) {
        self.state.closed.store(closed, SeqCst);
    }

    pub fn set_refusing(&self, refusing: bool) {
        self.state.refusing.store(refusing, SeqCst);
    }

    pub fn is_holding(&self) -> bool {
        self.state.holding.load(SeqCst)
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.set_closed(false);
    }
}
