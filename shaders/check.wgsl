// The kernels of the known-answer check. crates/gpu/src/check.rs has the expected results. Operands
// come from a buffer, so that the shader compiler cannot fold them.

struct Arguments {
    seed: vec2u,
    step: vec2u,
    rounds: u32,
    stream: u32,
}

@group(0) @binding(0) var<uniform> args: Arguments;
@group(0) @binding(1) var<storage, read> operands: array<vec4u>;
@group(0) @binding(2) var<storage, read_write> answers: array<vec4u>;

fn real_operands(chain: u32) -> vec4f {
    return bitcast<vec4f>(operands[chain]);
}

@compute @workgroup_size(WORKGROUP)
fn streams(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    var stream = open_stream(args.seed, args.stream, id.x, later_step(args.step, id.x));
    let first = vec2u(random_bits(&stream), random_bits(&stream));
    answers[id.x] = vec4u(first, random_bits(&stream), random_bits(&stream));
    record_completion(id.x);
}

@compute @workgroup_size(WORKGROUP)
fn products(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let x = operands[id.x];
    answers[id.x] = vec4u(multiply_high(x.x, x.y), x.x * x.y, multiply_high(x.z, x.w), x.z * x.w);
    record_completion(id.x);
}

@compute @workgroup_size(WORKGROUP)
fn functions(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let x = real_operands(id.x);
    answers[id.x] = bitcast<vec4u>(vec4f(exp(x.x), log(x.y), log(x.z), sqrt(x.w)));
    record_completion(id.x);
}

@compute @workgroup_size(WORKGROUP)
fn finiteness(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let x = real_operands(id.x);
    let finite = vec4(is_finite(x.x), is_finite(log(x.y)), is_finite(exp(x.z)), is_finite(x.z / x.w));
    answers[id.x] = vec4u(finite);
    record_completion(id.x);
}

// The forms that generated densities use, on values that the device has computed itself.
@compute @workgroup_size(WORKGROUP)
fn comparisons(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let given = real_operands(id.x);
    let x = given.x / given.y;
    let infinity = opaque(given.z);
    let tests = vec4(
        exactly_equal(x, x),
        exactly_less(abs(x), infinity),
        exactly_less_or_equal(-infinity, x) && !exactly_equal(x, infinity),
        bitcast<u32>(mul_or_zero(given.w, x)) == 0u,
    );
    answers[id.x] = vec4u(tests);
    record_completion(id.x);
}

@compute @workgroup_size(WORKGROUP)
fn sums(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let x = real_operands(id.x);
    answers[id.x] = bitcast<vec4u>(vec4f(two_sum(x.x, x.y), two_sum(x.z, x.w)));
    record_completion(id.x);
}

// Counts the rounds that a loop really makes. Truncation is expected, so it skips the probe.
@compute @workgroup_size(WORKGROUP)
fn long_loop(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    var made = 0u;
    var word = 0u;
    for (; made < args.rounds; made++) {
        word = word * word + made;
    }
    answers[id.x] = vec4u(made, word, 0u, 0u);
    completions[id.x] += 1u;
}

// Chain `args.rounds` records no completion, as if its work had been killed.
@compute @workgroup_size(WORKGROUP)
fn drop_one(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains || id.x == args.rounds { return; }
    record_completion(id.x);
}
