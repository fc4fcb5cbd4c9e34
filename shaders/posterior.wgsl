// What all samplers share: the chains' state, random numbers, metric and snapshots. hmc.wgsl,
// nuts.wgsl and metropolis.wgsl add the transitions. The CPU twin is crates/posterior/src/cpu.
//
// The host declares INPUTS (the dimension), QUANTITIES, OBSERVED, STATISTICS and the rows of
// `state`. It generates `density`, `gradient`, `density_and_gradient` and `observe`, which read the
// proposal from the first INPUTS rows of `work` and write their output to the rows after it.
// `target_of` gives the log density, as a sum of two numbers.
//
// A transition calls `begin_proposal`, moves the proposal (`drift` here, `kick` in leapfrog.wgsl),
// evaluates it, and accepts it if `acceptance_probability(tempered_log_ratio(..))` exceeds THRESHOLD.
// It passes the log ratio to `note_failure`, so that the host can explain one that is not finite.
// It then updates POSITION, the log density and, if it uses the gradient, GRADIENT. It sets its
// statistics' rows, and adds to ACCEPTANCE_SUM. Each entry point ends with `record_completion`.

struct Arguments {
    seed: vec2u,
    // The step number, which selects the random streams.
    step: vec2u,
    first_chain: u32,
    // The window first..end of the generated function's units, and how many times to run it.
    first: u32,
    end: u32,
    repeats: u32,
    // The evaluations that this step has finished, and how many it takes in all.
    done: u32,
    total: u32,
    // For `record`: the snapshot's index, and how many chains store their draws.
    snapshot: u32,
    traced: u32,
    // The chains of one rung, and the numbers in its metric.
    rung_chains: u32,
    metric_size: u32,
    // The threads per chain, or zero for one. For shared_loop.wgsl, the generated function and its loop's
    // table of rows. For wide.wgsl, the share of a step that a kick takes, or zero for a drift.
    threads: u32,
    routine: u32,
    table: u32,
    share: f32,
}

@group(0) @binding(0) var<uniform> args: Arguments;
// [row][chain]
@group(0) @binding(4) var<storage, read_write> state: array<f32>;
// The means and precisions of the reference distribution q, and then each rung's metric. A dense
// metric is -1 and a packed lower triangle. A low-rank one is a number of blocks, a diagonal, and
// the blocks. For each axis, a block has that entry of four vectors a, and then of four vectors b.
@group(0) @binding(5) var<storage, read> metrics: array<f32>;
// [first, mean - first, squares, last][quantity][chain]
@group(0) @binding(6) var<storage, read_write> moments: array<f32>;
// [snapshot][quantity, latent scalar, then statistic][traced chain]
@group(0) @binding(7) var<storage, read_write> draws: array<f32>;

// The bound of a loop over the axes. Drivers unroll constant loops, and nested ones then take
// minutes to compile.
fn axes() -> u32 {
    return INPUTS + job.zero;
}

// On the open interval (0, 1), from 23 bits.
fn unit_interval(bits: u32) -> f32 {
    return (f32(bits >> 9u) + 0.5) / 8388608.0;
}

fn two_normals(stream: ptr<function, vec4u>) -> vec2f {
    let radial = random_bits(stream);
    let tail = (f32(radial >> 1u) + 0.5) / 2147483648.0;
    let radius = sqrt(max(0.0, -2.0 * log(tail))) * select(1.0, -1.0, (radial & 1u) == 1u);
    return radius * cosine_and_sine(PI * (unit_interval(random_bits(stream)) - 0.5));
}

// Draws THRESHOLD (uniform), STEP_SIZE (jittered) and MOMENTUM (standard normal) for a step, and
// starts the proposal at the chain's position.
fn begin_proposal(chain: u32, step: vec2u) {
    var stream = open_stream(args.seed, PURPOSE_MOVE, args.first_chain + chain, step);
    state[at(THRESHOLD, chain)] = unit_interval(random_bits(&stream));
    let is_short = unit_interval(random_bits(&stream)) < SHORT_STEP_CHANCE;
    let spread = unit_interval(random_bits(&stream));
    let jitter = select(1.0 - STEP_JITTER * spread, exp(-SHORT_STEP_RANGE * spread), is_short);
    state[at(STEP_SIZE, chain)] = jitter * state[at(TUNED_STEP_SIZE, chain)];
    for (var i = 0u; i < axes(); i += 2u) {
        let pair = two_normals(&stream);
        state[at(MOMENTUM + i, chain)] = pair.x;
        work[at(i, chain)] = state[at(POSITION + i, chain)];
        if i + 1u < INPUTS {
            state[at(MOMENTUM + i + 1u, chain)] = pair.y;
            work[at(i + 1u, chain)] = state[at(POSITION + i + 1u, chain)];
        }
    }
    state[at(FIRST_REFERENCE, chain)] = reference_term(chain);
}

// w log q at the proposal.
fn reference_term(chain: u32) -> f32 {
    let weight = state[at(REFERENCE_WEIGHT, chain)];
    if weight == 0.0 { return 0.0; }
    var sum = 0.0;
    for (var i = 0u; i < axes(); i++) {
        let offset = metrics[i] - work[at(i, chain)];
        sum += offset * offset * metrics[INPUTS + i];
    }
    return -0.5 * weight * sum;
}

// Where the chain's metric starts in `metrics`.
fn metric_of(chain: u32) -> u32 {
    return 2u * INPUTS + chain / args.rung_chains * args.metric_size;
}

// The entries of a (side 0) or of b (side 1) on one axis.
fn block_entries(metric: u32, block: u32, axis: u32, side: u32) -> vec4f {
    let first = metric + 1u + INPUTS + 8u * (block * INPUTS + axis) + 4u * side;
    return vec4f(metrics[first], metrics[first + 1u], metrics[first + 2u], metrics[first + 3u]);
}

// The axes that one invocation takes: the first, and the distance from each to the next.
const ALL_AXES = vec2u(0u, 1u);

// The number of low-rank blocks in the chain's metric, or -1 if it is dense.
fn rank_blocks_of(chain: u32) -> i32 {
    return i32(metrics[metric_of(chain)]);
}

// x += ε A p
fn drift(chain: u32) {
    drift_base(chain, ALL_AXES);
    for (var block = 0u; i32(block) < rank_blocks_of(chain); block++) {
        drift_along(chain, ALL_AXES, block, momentum_along(chain, ALL_AXES, block));
    }
}

// Skips a non-finite move, so that the proposal stays where the gradient failed, for the host to
// explain. The momentum is no longer finite, so the trajectory is still rejected.
fn shift(chain: u32, axis: u32, distance: f32) {
    work[at(axis, chain)] += select(0.0, distance, is_finite(distance));
}

// Counts a proposal whose log acceptance ratio is not finite, and keeps the point of the first.
fn note_failure(chain: u32, log_ratio: f32) {
    if is_finite(log_ratio) { return; }
    if state[at(FAILURES, chain)] == 0.0 {
        for (var i = 0u; i < axes(); i++) {
            state[at(FAILED_POINT + i, chain)] = work[at(i, chain)];
        }
    }
    state[at(FAILURES, chain)] += 1.0;
}

// The drift by the dense or diagonal part of the metric, on the axes `own`.
fn drift_base(chain: u32, own: vec2u) {
    let size = state[at(STEP_SIZE, chain)];
    let metric = metric_of(chain);
    let is_dense = rank_blocks_of(chain) < 0;
    for (var i = own.x; i < axes(); i += own.y) {
        var velocity = 0.0;
        if is_dense {
            let row = metric + 1u + i * (i + 1u) / 2u;
            for (var j = 0u; j <= i; j++) {
                velocity += metrics[row + j] * state[at(MOMENTUM + j, chain)];
            }
        } else {
            velocity = metrics[metric + 1u + i] * state[at(MOMENTUM + i, chain)];
        }
        shift(chain, i, size * velocity);
    }
}

fn momentum_along(chain: u32, own: vec2u, block: u32) -> vec4f {
    let metric = metric_of(chain);
    var sums = vec4f();
    for (var i = own.x; i < axes(); i += own.y) {
        sums += block_entries(metric, block, i, 0u) * state[at(MOMENTUM + i, chain)];
    }
    return sums;
}

fn drift_along(chain: u32, own: vec2u, block: u32, sums: vec4f) {
    let size = state[at(STEP_SIZE, chain)];
    let metric = metric_of(chain);
    for (var i = own.x; i < axes(); i += own.y) {
        shift(chain, i, size * dot(block_entries(metric, block, i, 1u), sums));
    }
}

fn log_density_of(chain: u32) -> vec2f {
    return vec2f(state[at(LOG_DENSITY, chain)], state[at(LOG_DENSITY + 1u, chain)]);
}

// Makes the proposal's log density the chain's.
fn adopt_log_density(chain: u32) {
    let proposed = target_of(chain);
    state[at(LOG_DENSITY, chain)] = proposed.x;
    state[at(LOG_DENSITY + 1u, chain)] = proposed.y;
}

// β Δlog π + w Δlog q, from where the proposal began. The high parts of the two sums cancel before
// the low parts are added.
fn tempered_log_ratio(chain: u32, first_log_density: vec2f) -> f32 {
    let change = target_of(chain) - first_log_density;
    let reference_change = reference_term(chain) - state[at(FIRST_REFERENCE, chain)];
    return state[at(BETA, chain)] * (opaque(change.x) + opaque(change.y)) + reference_change;
}

// min(1, exp(log_ratio)), or zero if it is not finite, since `min` would turn a NaN into 1.
fn acceptance_probability(log_ratio: f32) -> f32 {
    return select(0.0, exp(min(log_ratio, 0.0)), is_finite(log_ratio));
}

// Sets the proposal to the chain's position.
fn load_position(chain: u32) {
    for (var i = 0u; i < axes(); i++) {
        work[at(i, chain)] = state[at(POSITION + i, chain)];
    }
}

// Computes the log density and its gradient at the chain's position.
@compute @workgroup_size(WORKGROUP)
fn evaluate(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    if args.first == 0u { load_position(chain); }
    density_and_gradient(chain, args.first, args.end);
    if args.end == DENSITY_AND_GRADIENT_UNITS {
        adopt_log_density(chain);
        for (var i = 0u; i < axes(); i++) {
            state[at(GRADIENT + i, chain)] = work[at(INPUTS + i, chain)];
        }
    }
    record_completion(chain);
}

// Welford's update, relative to the first snapshot so that a large mean loses no digits.
fn add_to_moments(chain: u32, quantity: u32, x: f32) {
    let first = at(quantity, chain);
    let mean = at(QUANTITIES + quantity, chain);
    let squares = at(2u * QUANTITIES + quantity, chain);
    moments[at(3u * QUANTITIES + quantity, chain)] = x;
    if args.snapshot == 0u {
        moments[first] = x;
        moments[mean] = 0.0;
        moments[squares] = 0.0;
        return;
    }
    let delta = opaque(x - moments[first]) - moments[mean];
    let share = 1.0 / f32(args.snapshot + 1u);
    moments[mean] += delta * share;
    moments[squares] += delta * delta * (1.0 - share);
}

fn trace(chain: u32, column: u32, x: f32) {
    if chain < args.traced {
        draws[(args.snapshot * (OBSERVED + STATISTICS) + column) * args.traced + chain] = x;
    }
}

// Takes a snapshot.
@compute @workgroup_size(WORKGROUP)
fn record(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    if args.first == 0u { load_position(chain); }
    observe(chain, args.first, args.end);
    if args.end == OBSERVE_UNITS {
        for (var quantity = 0u; quantity < OBSERVED + job.zero; quantity++) {
            let x = work[at(INPUTS + quantity, chain)];
            if quantity < QUANTITIES { add_to_moments(chain, quantity, x); }
            trace(chain, quantity, x);
        }
        let log_density = log_density_of(chain);
        trace(chain, OBSERVED, log_density.x + log_density.y);
        for (var statistic = 1u; statistic < STATISTICS; statistic++) {
            trace(chain, OBSERVED + statistic, state[at(ACCEPTANCE + statistic - 1u, chain)]);
        }
    }
    record_completion(chain);
}
