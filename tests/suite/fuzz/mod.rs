//! Seeded mutation fuzzing of the parsers. Whatever the input, each must return a value or an
//! input error, and soon.
//!
//! Each test tries a fixed number of inputs. `MANYCHAIN_FUZZ_SECONDS` makes it go on for that long
//! instead, and `MANYCHAIN_FUZZ_SEED` picks other inputs. The input at hand is in
//! `target/tmp/fuzz-NAME`, so that it outlives an abort.

mod mutate;
mod parsers;

use manychain_base::Error;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use std::io::{Seek, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

pub use parsers::{stan_programs, tests};

/// An input that takes longer has hung its parser.
const PATIENCE: Duration = Duration::from_secs(120);
/// That of a main thread on Linux and macOS.
const STACK_BYTES: usize = 8 << 20;

struct Parser {
    name: &'static str,
    /// The inputs of the brief form.
    inputs: usize,
    /// Sound inputs.
    samples: Vec<Vec<u8>>,
    /// Words of the format, with spaces between them.
    words: &'static str,
    /// Takes an input, and the file that holds it.
    parse: fn(&[u8], &Path) -> manychain_base::Result<()>,
}

fn variable(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().expect(name))
}

impl Parser {
    fn fuzz(self) {
        let name = self.name;
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{name}"));
        let (sender, outcomes) = mpsc::channel();
        let own = path.clone();
        let worker = std::thread::Builder::new().stack_size(STACK_BYTES);
        let worker = worker.spawn(move || self.feed(&own, sender)).unwrap();
        let (mut accepted, mut refused, mut slowest) = (0u64, 0u64, Duration::ZERO);
        loop {
            let started = Instant::now();
            match outcomes.recv_timeout(PATIENCE) {
                Ok(true) => accepted += 1,
                Ok(false) => refused += 1,
                Err(RecvTimeoutError::Timeout) => panic!("{} hangs", path.display()),
                Err(RecvTimeoutError::Disconnected) => break,
            }
            slowest = slowest.max(started.elapsed());
        }
        assert!(worker.join().is_ok(), "{} fails", path.display());
        let counts = format!("{name}: {accepted} inputs accepted, and {refused} refused");
        // Inputs that are all sound, or all wrecked, would leave most of a parser untried.
        assert!(100 * accepted.min(refused) > accepted + refused, "{counts}");
        if variable("MANYCHAIN_FUZZ_SECONDS").is_some() {
            println!("{counts}. The slowest took {slowest:.1?}");
        }
    }

    /// Sends whether each input was accepted.
    fn feed(&self, path: &Path, outcomes: mpsc::Sender<bool>) {
        let seed = variable("MANYCHAIN_FUZZ_SEED").unwrap_or(1);
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let end =
            variable("MANYCHAIN_FUZZ_SECONDS").map(|s| Instant::now() + Duration::from_secs(s));
        let mut file = std::fs::File::create(path).unwrap();
        let mut attempt = |input: &[u8]| {
            (file.rewind().and_then(|()| file.write_all(input))).unwrap();
            file.set_len(input.len() as u64).unwrap();
            (self.parse)(input, path)
        };
        (self.samples.iter()).for_each(|sample| attempt(sample).expect("a sample is sound"));
        let words = Vec::from_iter(self.words.split(' '));
        let goes_on = |&nth: &usize| end.map_or(nth < self.inputs, |end| Instant::now() < end);
        for _ in (0..).take_while(goes_on) {
            let outcome = attempt(&mutate::mutant(&self.samples, &words, &mut random));
            assert!(
                matches!(outcome, Ok(()) | Err(Error::Input(_))),
                "{outcome:?}"
            );
            outcomes.send(outcome.is_ok()).unwrap();
        }
    }
}
