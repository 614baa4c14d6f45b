//! Seeded fuzzing by mutation, and the seed of the property tests.
//!
//! Each target gets up to a few hundred inputs. `POSTROOM_FUZZ_SECONDS` runs it for that long instead, and
//! `POSTROOM_TEST_SEED` gives other inputs. There is no coverage to steer by, so a mutant that the parser
//! accepts becomes a parent, which leads past the first checks.

mod properties;
mod targets;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use proptest::test_runner::{Config, RngSeed};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const QUICK_INPUTS: usize = 300;
const MAX_PARENTS: usize = 500;
const MAX_INPUT_BYTES: usize = 16 << 10;
/// In a long run, an input that takes longer counts as a hang.
const LONGEST_INPUT: Duration = Duration::from_secs(20);

/// Edges of numbers, dates and encodings, separated by `|`.
const NUMBERS: &str = "0|1|-1|00|13|24|31|60|99|255|366|9999|65536|262143|2147483647|4294967296|99999999999|\
    9223372036854775807|-9223372036854775808|18446744073709551616|00000101|99991231|20270328|235960|1e999";
const MARKS: &str = "\0|\r|\n|\r\n |\t| |\"|\\|<|>|&|;|:|=|,|-|é|茶|😀|İ|ß|\u{202e}|\u{feff}|\u{1b}";

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap())
}

fn seed() -> u64 {
    variable("POSTROOM_TEST_SEED").unwrap_or(1)
}

/// For proptest: the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(seed()), failure_persistence: None, ..Config::default() }
}

/// `target` asserts what must hold for any input, and says whether the parser accepted this one.
/// `words` are the format's own, separated by `|`.
pub fn run(samples: &[impl AsRef<[u8]>], words: &str, target: impl Fn(&[u8]) -> bool) {
    run_at_least(QUICK_INPUTS, samples, words, target);
}

/// For a target that is too slow for the usual number of inputs.
pub fn run_at_least(inputs: usize, samples: &[impl AsRef<[u8]>], words: &str, target: impl Fn(&[u8]) -> bool) {
    let mut parents: Vec<Vec<u8>> = samples.iter().map(|sample| sample.as_ref().into()).collect();
    for sample in &parents {
        assert!(target(sample), "a sample is refused: {}", sample.escape_ascii());
    }
    let (mut random, started) = (StdRng::seed_from_u64(seed()), Instant::now());
    let duration = variable("POSTROOM_FUZZ_SECONDS").map(Duration::from_secs);
    let words: Vec<_> = words.split('|').chain(MARKS.split('|')).collect();
    let (mut tried, mut accepted) = (0, 0);
    while duration.map_or(tried < inputs, |duration| started.elapsed() < duration) {
        let among = if random.random() { samples.len() } else { parents.len() };
        let mut input = parents[random.random_range(0..among)].clone();
        for _ in 0..random.random_range(1..4) {
            mutate(&mut input, parents.choose(&mut random).unwrap(), &words, &mut random);
        }
        input.truncate(MAX_INPUT_BYTES);
        let began = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| target(&input)));
        let hung = duration.is_some() && began.elapsed() > LONGEST_INPUT;
        assert!(outcome.is_ok() && !hung, "input {tried} of seed {} fails: b\"{}\"", seed(), input.escape_ascii());
        tried += 1;
        if outcome.is_ok_and(|accepted| accepted) {
            accepted += 1;
            parents.push(input);
            if parents.len() > MAX_PARENTS {
                parents.swap_remove(random.random_range(samples.len()..MAX_PARENTS));
            }
        }
    }
    println!("{tried} inputs, {accepted} accepted");
    assert_ne!(accepted, 0, "no mutant got past the parser's first checks");
}

fn mutate(input: &mut Vec<u8>, other: &[u8], words: &[&str], random: &mut StdRng) {
    let at = random.random_range(0..=input.len());
    let end = input.len().min(at + random.random_range(0..24));
    let word = words.choose(random).unwrap().as_bytes();
    // The next run of such bytes.
    let run = |like: fn(&u8) -> bool| {
        let start = at + input[at..].iter().take_while(|byte| !like(byte)).count();
        start..start + input[start..].iter().take_while(|byte| like(byte)).count()
    };
    let (range, bytes) = match random.random_range(0..11) {
        0 => (at..input.len().min(at + 1), vec![random.random()]),
        1 => (at..end, Vec::new()),
        2 => (at..at, input[at..end].repeat(1 << random.random_range(0..9))),
        3 => (at..at, word.repeat(1 << random.random_range(0..9))),
        4 | 5 => (at..at, word.into()),
        6 => (run(u8::is_ascii_alphanumeric), word.into()),
        7 | 8 => (run(u8::is_ascii_digit), (*NUMBERS.split('|').collect::<Vec<_>>().choose(random).unwrap()).into()),
        9 => {
            let lines: Vec<_> = other.split_inclusive(|&byte| byte == b'\n').collect();
            let start = input[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            (start..start, lines.choose(random).map_or(Vec::new(), |line| line.to_vec()))
        }
        _ => (at..input.len(), other[random.random_range(0..=other.len())..].into()),
    };
    input.splice(range, bytes);
}
