// The buffers of generated densities, and the primitives that WGSL lacks or leaves undefined.
// crates/density/src/primitive.rs gives their meaning. Nothing here loops.
//
// The host declares INPUTS, TARGET_ROW and mean_excess_polynomial, and adds nonfinite.wgsl.

// [row][chain]: the input, the output, the target, and scratch.
@group(0) @binding(1) var<storage, read_write> work: array<f32>;
@group(0) @binding(2) var<storage, read> reals: array<f32>;
@group(0) @binding(3) var<storage, read> wholes: array<u32>;

const PI = 3.14159265358979;
const LOG_ROOT_TAU = 0.9189385332046727;

fn at(row: u32, chain: u32) -> u32 {
    return row * job.chains + chain;
}

// WGSL has no literal for NaN or infinity, and refuses a constant expression that makes one.
fn from_bits(bits: u32) -> f32 {
    return bitcast<f32>(bits ^ job.zero);
}

fn not_a_number() -> f32 {
    return from_bits(0x7fc00000u);
}

fn add_term(total: ptr<function, f32>, error: ptr<function, f32>, term: f32) {
    let sum = add_compensated(vec2f(*total, *error), term);
    *total = sum.x;
    *error = sum.y;
}

fn set_target(chain: u32, total: vec2f, rejected: f32) {
    work[at(TARGET_ROW, chain)] = select(total.x, from_bits(0xff800000u), rejected != 0.0);
    work[at(TARGET_ROW + 1u, chain)] = total.y;
}

// The last function's target, as two numbers to be added.
fn target_of(chain: u32) -> vec2f {
    return vec2f(work[at(TARGET_ROW, chain)], work[at(TARGET_ROW + 1u, chain)]);
}

fn square_root(x: f32) -> f32 {
    return select(sqrt(x), not_a_number(), x < 0.0);
}

fn logarithm(x: f32) -> f32 {
    return select(log(x), not_a_number(), x < 0.0);
}

// log(1 + x) for x from -1/2 to 1, as 2 atanh(x / (2 + x)). The built-in log has a fixed
// absolute error near 1, which would be all of a small result.
fn log1p_of_small(x: f32) -> f32 {
    let s = x / (2.0 + x);
    let q = s * s;
    let tail = 1.0 / 7.0 + q * (1.0 / 9.0 + q * (1.0 / 11.0 + q / 13.0));
    return 2.0 * s * (1.0 + q * (1.0 / 3.0 + q * (1.0 / 5.0 + q * tail)));
}

fn log1p(x: f32) -> f32 {
    return select(logarithm(1.0 + x), log1p_of_small(x), abs(x) < 0.5);
}

// exp(x) - 1 - x, for x within 1/2 of zero.
fn exp_excess_of_small(x: f32) -> f32 {
    let tail = 1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0 + x / 40320.0));
    return x * x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * tail)));
}

fn expm1(x: f32) -> f32 {
    return select(exp(x) - 1.0, x + exp_excess_of_small(x), abs(x) < 0.5);
}

fn exp_excess(x: f32) -> f32 {
    return select(exp(x) - 1.0 - x, exp_excess_of_small(x), abs(x) < 0.5);
}

fn inv_logit(x: f32) -> f32 {
    let small = exp(-abs(x));
    return select(small, 1.0, x > 0.0) / (1.0 + small);
}

fn log1p_exp(x: f32) -> f32 {
    return select(0.0, x, x > 0.0) + log1p_of_small(exp(-abs(x)));
}

fn log1m_exp(x: f32) -> f32 {
    return select(logarithm(-expm1(x)), log1p_of_small(-exp(x)), x < -0.7);
}

fn power(x: f32, y: f32) -> f32 {
    let of_zero = select(0.0, from_bits(0x7f800000u), y < 0.0);
    let size = select(exp(y * log(abs(x))), of_zero, x == 0.0);
    let odd_or_not = select(not_a_number(), -size, floor(y) == y);
    let of_negative = select(odd_or_not, size, floor(0.5 * y) == 0.5 * y);
    return select(select(size, of_negative, x < 0.0), 1.0, y == 0.0);
}

// (cos, sin) of an angle within a quarter turn. The built-in ones may be off by 5e-4.
fn cosine_and_sine(angle: f32) -> vec2f {
    let q = -angle * angle;
    var sum = vec2f(1.0 / 479001600.0, 0.0);
    sum = sum * q + vec2f(1.0 / 3628800.0, 1.0 / 39916800.0);
    sum = sum * q + vec2f(1.0 / 40320.0, 1.0 / 362880.0);
    sum = sum * q + vec2f(1.0 / 720.0, 1.0 / 5040.0);
    sum = sum * q + vec2f(1.0 / 24.0, 1.0 / 120.0);
    sum = sum * q + vec2f(1.0 / 2.0, 1.0 / 6.0);
    return (sum * q + 1.0) * vec2f(1.0, angle);
}

// The remainder of Stirling's formula, for z from 4.
fn stirling_series(z: f32) -> f32 {
    let inverse = 1.0 / z;
    let q = inverse * inverse;
    return (1.0 / 12.0 - q * (1.0 / 360.0 - q * (1.0 / 1260.0 - q / 1680.0))) * inverse;
}

// Stirling's series, after Γ(x) = Γ(x + 4) / (x (x + 1) (x + 2) (x + 3)) for a small x.
// A negative x is reflected: Γ(x) Γ(1 - x) = π / sin πx.
fn lgamma(given: f32) -> f32 {
    let x = select(given, 1.0 - given, given < 0.0);
    let is_small = x < 4.0;
    let z = select(x, x + 4.0, is_small);
    let skipped = select(1.0, x * (x + 1.0) * (x + 2.0) * (x + 3.0), is_small);
    let result = (z - 0.5) * log(z) - z + LOG_ROOT_TAU + stirling_series(z) - log(skipped);
    let sine = cosine_and_sine(PI * (given - round(given))).y;
    return select(result, log(PI / abs(sine)) - result, given < 0.0);
}

// Stirling's remainder for any positive x, by the recurrence that `lgamma` uses.
fn stirling(x: f32) -> f32 {
    let z = x + 4.0;
    let shares = x * (x + 1.0) * (x + 2.0) * (x + 3.0) / (z * z * z * z);
    let gain = (0.5 - x) * log(x / z) - log(shares) - 4.0;
    return stirling_series(select(x, z, x < 4.0)) + select(0.0, gain, x < 4.0);
}

// The shift s that takes a positive x to at least 4, and log(x + s) - ψ(x).
fn digamma_deficit(x: f32) -> vec2f {
    let steps = select(0.0, 4.0, x < 4.0);
    let inverse = 1.0 / (x + steps);
    let q = inverse * inverse;
    let series = q * (1.0 / 12.0 - q * (1.0 / 120.0 - q * (1.0 / 252.0 - q / 240.0)));
    let skipped = 1.0 / x + 1.0 / (x + 1.0) + 1.0 / (x + 2.0) + 1.0 / (x + 3.0);
    return vec2f(steps, 0.5 * inverse + series + select(0.0, skipped, x < 4.0));
}

fn digamma(given: f32) -> f32 {
    let x = select(given, 1.0 - given, given < 0.0);
    let deficit = digamma_deficit(x);
    let result = log(x + deficit.x) - deficit.y;
    let turn = cosine_and_sine(PI * (given - round(given)));
    return select(result, result - PI * turn.x / turn.y, given < 0.0);
}

// ψ(x + step) - ψ(x)
fn digamma_step(x: f32, step: f32) -> f32 {
    let near = digamma_deficit(x);
    let far = digamma_deficit(x + step);
    return log1p((step + opaque(far.x - near.x)) / (x + near.x)) + (near.y - far.y);
}

// (cos, sin) of any angle, by Cody-Waite reduction: π is subtracted in two parts.
fn on_circle(angle: f32) -> vec2f {
    let half_turns = round(angle / PI);
    let rest = bitcast<u32>(angle - half_turns * 3.140625);
    let near = cosine_and_sine(from_bits(rest) - half_turns * 9.67653589793e-4);
    return select(-near, near, fract(0.5 * half_turns) == 0.0);
}

fn cosine(angle: f32) -> f32 {
    return on_circle(angle).x;
}

fn sine(angle: f32) -> f32 {
    return on_circle(angle).y;
}

// The built-in one may be off by 4096 units in the last place. This halves the angle twice.
fn arctangent(x: f32) -> f32 {
    let is_steep = abs(x) > 1.0;
    var t = select(x, -1.0 / x, is_steep);
    t /= 1.0 + sqrt(1.0 + t * t);
    t /= 1.0 + sqrt(1.0 + t * t);
    let q = t * t;
    let angle = 4.0 * t * (1.0 - q * (1.0 / 3.0 - q * (1.0 / 5.0 - q * (1.0 / 7.0 - q / 9.0))));
    return angle + select(0.0, 0.5 * PI * sign(x), is_steep);
}

// φ(z) / Φ(-z) - z for z from 0, by a polynomial in t = 4 / (4 + z).
fn mean_excess(z: f32) -> f32 {
    let t = 4.0 / (4.0 + z);
    return t * mean_excess_polynomial(2.0 * t - 1.0);
}

fn normal_density(x: f32) -> f32 {
    return exp(-0.5 * x * x - LOG_ROOT_TAU);
}

fn scaled_log_phi(x: f32) -> f32 {
    let hazard = abs(x) + mean_excess(abs(x));
    let bulk = log1p_of_small(-normal_density(x) / hazard);
    return select(-log(hazard) - LOG_ROOT_TAU, bulk, x > 0.0);
}

fn log_phi(x: f32) -> f32 {
    return scaled_log_phi(x) - select(0.5 * x * x, 0.0, x > 0.0);
}

fn scaled_hazard(x: f32) -> f32 {
    let excess = mean_excess(abs(x));
    let density = normal_density(x);
    return select(excess, density / (1.0 - density / (x + excess)), x > 0.0);
}

// One step of Newton's method for log Φ(-z) = log_p. The function is concave, so it converges.
fn newton_step(z: f32, log_p: f32) -> f32 {
    let hazard = z + mean_excess(z);
    return z - (log(hazard) + LOG_ROOT_TAU + 0.5 * z * z + log_p) / hazard;
}

fn inv_phi(p: f32) -> f32 {
    let tail = min(p, 1.0 - p);
    let log_p = logarithm(tail);
    let root = sqrt(-2.0 * log_p);
    var z = newton_step(max(root - 1.5 / (0.1 + root), 0.0), log_p);
    z = newton_step(newton_step(newton_step(z, log_p), log_p), log_p);
    z = select(z, not_a_number(), is_nan(p));
    z = select(z, select(not_a_number(), from_bits(0x7f800000u), tail == 0.0), tail <= 0.0);
    return select(z, -z, p < 0.5);
}
