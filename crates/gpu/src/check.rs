//! The known-answer check that a device passes before it is trusted.

use super::{Gpu, Kernel};
use manychain_base::Result;
use manychain_base::rng::{Purpose, Streams, split};
use serde::Serialize;

/// The cases in one dispatch. They leave a workgroup partly full, to test the bounds check.
const CASES: usize = 240;
/// The probe for a loop cap: four times the only known cap, that of Mesa's software driver.
const LONG_LOOP: u32 = 1 << 18;
/// Under a lower cap than this, kernels could not do useful work.
const MIN_CAP: u32 = 4096;
const SEED: u64 = 0x0123_4567_89ab_cdef;
/// The chains' steps straddle 2³², where the low word carries.
const FIRST_STEP: u64 = (1 << 32) - 100;

/// The result of one part of the check.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What was checked.
    pub name: &'static str,
    /// Whether the device gave the right answers.
    pub passed: bool,
    /// The outcome in words.
    pub detail: String,
}

impl Finding {
    /// A finding about answers that are either right or wrong.
    fn of_cases(name: &'static str, right: impl Iterator<Item = bool>) -> Finding {
        let right: Vec<bool> = right.collect();
        let wrong = right.iter().filter(|&&right| !right).count();
        Finding {
            name,
            passed: wrong == 0,
            detail: format!("{} of {} cases right", right.len() - wrong, right.len()),
        }
    }
}

crate::uniform! {
    struct Arguments {
        seed: [u32; 2],
        step: [u32; 2],
        rounds: u32,
        stream: u32,
    }
}

type Words = [u32; 4];

/// Runs the check, and returns the device with its loop cap known.
pub(super) fn run_all(mut gpu: Gpu) -> Result<(Gpu, Vec<Finding>)> {
    let source = [manychain_shaders::NONFINITE, manychain_shaders::CHECK].concat();
    let kernel = gpu.compile("the check", &source)?;
    let (cap, cap_finding) = loop_cap(&kernel)?;
    gpu.loop_cap = cap;
    let findings = vec![
        streams(&kernel)?,
        products(&kernel)?,
        functions(&kernel)?,
        finiteness(&kernel)?,
        sums(&kernel)?,
        cap_finding,
        lost_work(&kernel),
    ];
    Ok((gpu, findings))
}

fn evaluate(kernel: &Kernel, entry: &str, operands: &[Words], rounds: u32) -> Result<Vec<Words>> {
    let inputs = kernel.gpu.upload("operands", operands)?;
    let answers = kernel.gpu.zeroed("answers", operands.len())?;
    let buffers = [("operands", inputs.raw()), ("answers", answers.raw())];
    let mut job = kernel.bind(operands.len(), &buffers)?;
    let arguments = Arguments {
        seed: split(SEED),
        step: split(FIRST_STEP),
        rounds,
        stream: Purpose::Move as u32,
    };
    job.queue(entry, &arguments, rounds)?;
    job.read(&answers)
}

fn evaluate_reals(kernel: &Kernel, entry: &str, operands: &[[f32; 4]]) -> Result<Vec<[f64; 4]>> {
    let answers = evaluate(kernel, entry, bytemuck::cast_slice(operands), 0)?;
    let reals = |words: &Words| words.map(|word| f32::from_bits(word).into());
    Ok(answers.iter().map(reals).collect())
}

fn random_words(case: usize) -> Words {
    let mut stream = Streams::new(SEED).chain(Purpose::Move, case, FIRST_STEP + case as u64);
    [(); 4].map(|()| stream.bits())
}

/// Four numbers between −1 and 1.
fn random_reals(case: usize) -> [f32; 4] {
    random_words(case).map(|word| word as i32 as f32 / i32::MAX as f32)
}

fn streams(kernel: &Kernel) -> Result<Finding> {
    let answers = evaluate(kernel, "streams", &[[0; 4]; CASES], 0)?;
    let right = (0..CASES).map(|case| answers[case] == random_words(case));
    Ok(Finding::of_cases("random streams", right))
}

fn products(kernel: &Kernel) -> Result<Finding> {
    let mut operands: Vec<Words> = (0..CASES).map(random_words).collect();
    operands[0] = [u32::MAX, u32::MAX, 0x1_0000, 0x1_0000];
    let answers = evaluate(kernel, "products", &operands, 0)?;
    let product = |a, b| split(u64::from(a) * u64::from(b));
    let right = (operands.iter().zip(answers)).map(|(&[a, b, c, d], answer)| {
        [answer[1], answer[0]] == product(a, b) && [answer[3], answer[2]] == product(c, d)
    });
    Ok(Finding::of_cases("64-bit products", right))
}

/// Holds exp, log and sqrt to the accuracy that the WGSL specification promises.
fn functions(kernel: &Kernel) -> Result<Finding> {
    let operands: Vec<[f32; 4]> = ((0..CASES).map(random_reals))
        .map(|[a, b, c, d]| {
            let far_from_one = (1.01 * c.signum() + 100.0 * c).exp2();
            [80.0 * a * a * a, b.exp2(), far_from_one, (100.0 * d).exp2()]
        })
        .collect();
    let answers = evaluate_reals(kernel, "functions", &operands)?;
    // An upper bound on the unit in the last place.
    let ulp = |x: f64| x.abs() * f64::from(f32::EPSILON);
    let right = operands.iter().zip(answers).map(|(operands, answers)| {
        let [a, b, c, d] = operands.map(f64::from);
        let exact = [a.exp(), b.ln(), c.ln(), d.sqrt()];
        let allowed = [
            (3.0 + 2.0 * a.abs()) * ulp(exact[0]),
            0.5f64.powi(21),
            3.0 * ulp(exact[2]),
            // The reciprocal (2.5) of the inverse square root (2).
            4.5 * ulp(exact[3]),
        ];
        (0..4).all(|i| (answers[i] - exact[i]).abs() <= allowed[i])
    });
    Ok(Finding::of_cases("exp, log and sqrt", right))
}

/// Samplers detect NaN and infinity by their bits, so invalid operations must produce them.
fn finiteness(kernel: &Kernel) -> Result<Finding> {
    let operands = [
        [1.0, 2.0, 3.0, 4.0],
        [f32::NAN, -1.0, 200.0, 0.0],
        [f32::INFINITY, 0.0, 0.0, 0.0],
        [f32::NEG_INFINITY, f32::NAN, f32::NAN, 1.0],
        [f32::MAX, f32::INFINITY, -200.0, 1e-37],
    ];
    let answers = evaluate(kernel, "finiteness", bytemuck::cast_slice(&operands), 0)?;
    let right = operands.iter().zip(answers).map(|(&[a, b, c, d], answer)| {
        answer == [a, b.ln(), c.exp(), c / d].map(|x| u32::from(x.is_finite()))
    });
    let right = right.chain(comparisons(kernel)?);
    Ok(Finding::of_cases("non-finite values", right))
}

/// Whether each of the tests in `shaders/nonfinite.wgsl` is right about a quotient.
fn comparisons(kernel: &Kernel) -> Result<Vec<bool>> {
    let quotients = [
        [1.0, 2.0],
        [1.0, 0.0],
        [-1.0, 0.0],
        [0.0, 0.0],
        [f32::NAN, 1.0],
    ];
    let operands: Vec<[f32; 4]> = (quotients.iter())
        .flat_map(|&[a, b]| [0.0, 3.0].map(|weight| [a, b, f32::INFINITY, weight]))
        .collect();
    let answers = evaluate(kernel, "comparisons", bytemuck::cast_slice(&operands), 0)?;
    let right = std::iter::zip(operands, answers).map(|([a, b, _, weight], answer)| {
        let x = a / b;
        answer == [!x.is_nan(), x.is_finite(), x < f32::INFINITY, weight == 0.0].map(u32::from)
    });
    Ok(right.collect())
}

fn sums(kernel: &Kernel) -> Result<Finding> {
    let operands: Vec<[f32; 4]> = ((0..CASES).map(random_reals))
        .map(|[a, b, c, d]| [1e4 * a, b, c, 1e3 * d])
        .collect();
    let answers = evaluate_reals(kernel, "sums", &operands)?;
    let right = operands.iter().zip(answers).map(|(operands, answers)| {
        let [a, b, c, d] = operands.map(f64::from);
        answers[0] + answers[1] == a + b && answers[2] + answers[3] == c + d
    });
    Ok(Finding::of_cases("compensated sums", right))
}

fn loop_cap(kernel: &Kernel) -> Result<(Option<u32>, Finding)> {
    let [made, word, ..] = evaluate(kernel, "long_loop", &[[0; 4]], LONG_LOOP)?[0];
    let mix = |word: u32, round| word.wrapping_mul(word).wrapping_add(round);
    let consistent = made <= LONG_LOOP && word == (0..made).fold(0, mix);
    let cap = (made < LONG_LOOP).then_some(made);
    let finding = Finding {
        name: "loop cap",
        passed: consistent && made >= MIN_CAP,
        detail: match cap {
            _ if !consistent => "a long loop gave the wrong result".to_owned(),
            Some(cap) => format!("loops end after {cap} iterations, so work is cut to fit"),
            None => format!("none within {LONG_LOOP} iterations"),
        },
    };
    Ok((cap, finding))
}

/// Checks that the completion check notices a chain that skipped a dispatch.
fn lost_work(kernel: &Kernel) -> Finding {
    let right = [0, CASES - 1, CASES].into_iter().map(|dropped| {
        let outcome = evaluate(kernel, "drop_one", &[[0; 4]; CASES], dropped as u32);
        outcome.is_ok() == (dropped == CASES)
    });
    Finding::of_cases("completion check", right)
}
