//! Times, memory and processor time.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::postroom::Postroom;
use crate::support::process::memory;

/// Of a comparison with a peer. One round can be off by a tenth.
pub const ROUNDS: usize = 5;

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    let result = work();
    let elapsed = started.elapsed().as_secs_f64();
    drop(result);
    elapsed
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Polls more finely, and for longer, than the tests do.
pub fn until(mut condition: impl FnMut() -> bool, pause: Duration) {
    let deadline = Instant::now() + Duration::from_secs(1800);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting");
        sleep(pause);
    }
}

pub fn drain(postroom: &Postroom) {
    until(|| postroom.status()["messages"]["queued"] == 0, Duration::from_millis(500));
}

pub fn megabytes(pid: u32, field: &str) -> Option<f64> {
    memory(pid, field).map(|bytes| bytes as f64 / 1e6)
}

pub fn processor_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let ticks = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
    ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}
