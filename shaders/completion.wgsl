// Appended to every kernel: the completion check, which crates/gpu/src/job.rs reads, and arithmetic
// that a shader compiler would otherwise optimise away.
//
// An entry point has this shape:
//
//     @compute @workgroup_size(WORKGROUP)
//     fn name(@builtin(global_invocation_id) id: vec3u) {
//         if id.x >= job.chains { return; }
//         ...
//         record_completion(id.x);
//     }
//
// The host declares WORKGROUP, PROBE_ANSWER and TRUNCATED.

struct Job {
    chains: u32,
    // Always 0, which the compiler cannot know.
    zero: u32,
    probe_rounds: u32,
}

@group(1) @binding(0) var<uniform> job: Job;
// For each chain, the dispatches that it has finished, and the TRUNCATED flag.
@group(1) @binding(1) var<storage, read_write> completions: array<u32>;

// Once a driver's loop cap is reached, every later loop runs just once. So a last short loop, with
// no closed form, shows whether any earlier one was truncated.
fn no_loop_truncated() -> bool {
    var probe = 0u;
    for (var turn = 0u; turn < job.probe_rounds; turn++) {
        probe = probe * probe + 3u;
    }
    return probe == PROBE_ANSWER;
}

// Counts this dispatch as done.
fn record_completion(chain: u32) {
    let before = completions[chain];
    let count = (before + 1u) & ~TRUNCATED;
    completions[chain] = count | (before & TRUNCATED) | select(TRUNCATED, 0u, no_loop_truncated());
}

// Compilers may assume that NaN never occurs, so this tests the bits.
fn is_finite(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7f800000u) != 0x7f800000u;
}

// `x`, in a form that the compiler cannot reassociate through.
fn opaque(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) ^ job.zero);
}

// Knuth's two-sum: the rounded sum, and exactly what the rounding lost.
fn two_sum(a: f32, b: f32) -> vec2f {
    let sum = opaque(a + b);
    let from_b = opaque(sum - a);
    let from_a = opaque(sum - from_b);
    return vec2f(sum, opaque(a - from_a) + opaque(b - from_b));
}

// Adds `term` to a sum kept as (rounded sum, accumulated rounding error).
fn add_compensated(total: vec2f, term: f32) -> vec2f {
    let next = two_sum(total.x, term);
    return vec2f(next.x, total.y + next.y);
}

// The high word of the 64-bit product.
fn multiply_high(a: u32, b: u32) -> u32 {
    let a_low = a & 0xffffu;
    let b_low = b & 0xffffu;
    let inner = (a >> 16u) * b_low + ((a_low * b_low) >> 16u);
    let outer = a_low * (b >> 16u) + (inner & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (inner >> 16u) + (outer >> 16u);
}
