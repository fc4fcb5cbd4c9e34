// Chains over a generated density: their state, randomness, metric and snapshots. hmc.wgsl or
// metropolis.wgsl adds the transition. src/posterior/cpu is the twin of all three.
//
// The host declares the rows of `state`, QUANTITIES, STATISTICS, RUNGS and METRIC_SIZE, and
// generates `density`, `gradient`, `density_and_gradient` and `observe`.

struct Arguments {
    seed: vec2u,
    // The place in the random streams.
    step: vec2u,
    first_chain: u32,
    // The window of the generated function, and how many times to run it.
    first: u32,
    end: u32,
    repeats: u32,
    // How many runs of it this step has finished, and how many it takes in all.
    done: u32,
    total: u32,
    snapshot: u32,
    traced: u32,
}

@group(0) @binding(0) var<uniform> args: Arguments;
// [row][chain]
@group(0) @binding(4) var<storage, read_write> state: array<f32>;
// For each rung: whether its metric is dense, then its diagonal or its packed lower triangle.
@group(0) @binding(5) var<storage, read> metrics: array<f32>;
// [first, mean - first, squares, last][quantity][chain]
@group(0) @binding(6) var<storage, read_write> moments: array<f32>;
// [snapshot][quantity, then statistic][traced chain]
@group(0) @binding(7) var<storage, read_write> draws: array<f32>;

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

// Draws the threshold of acceptance, the step size and the momentum, and starts the proposal
// at the chain's position.
fn begin_proposal(chain: u32, step: vec2u) {
    var stream = open_stream(args.seed, PURPOSE_MOVE, args.first_chain + chain, step);
    state[at(THRESHOLD, chain)] = unit_interval(random_bits(&stream));
    let is_short = unit_interval(random_bits(&stream)) < SHORT_STEP_CHANCE;
    let spread = unit_interval(random_bits(&stream));
    let jitter = select(1.0 - STEP_JITTER * spread, exp(-SHORT_STEP_RANGE * spread), is_short);
    state[at(STEP_SIZE, chain)] = jitter * state[at(TUNED_STEP_SIZE, chain)];
    for (var i = 0u; i < INPUTS; i += 2u) {
        let pair = two_normals(&stream);
        state[at(MOMENTUM + i, chain)] = pair.x;
        work[at(i, chain)] = state[at(POSITION + i, chain)];
        if i + 1u < INPUTS {
            state[at(MOMENTUM + i + 1u, chain)] = pair.y;
            work[at(i + 1u, chain)] = state[at(POSITION + i + 1u, chain)];
        }
    }
}

fn metric_of(chain: u32) -> u32 {
    return chain / BLOCK % RUNGS * METRIC_SIZE;
}

// x += ε A p
fn drift(chain: u32) {
    let size = state[at(STEP_SIZE, chain)];
    let metric = metric_of(chain);
    let is_dense = metrics[metric] != 0.0;
    for (var i = 0u; i < INPUTS; i++) {
        var velocity = 0.0;
        if is_dense {
            let row = metric + 1u + i * (i + 1u) / 2u;
            for (var j = 0u; j <= i; j++) {
                velocity += metrics[row + j] * state[at(MOMENTUM + j, chain)];
            }
        } else {
            velocity = metrics[metric + 1u + i] * state[at(MOMENTUM + i, chain)];
        }
        work[at(i, chain)] += size * velocity;
    }
}

fn log_density_of(chain: u32) -> vec2f {
    return vec2f(state[at(LOG_DENSITY, chain)], state[at(LOG_DENSITY + 1u, chain)]);
}

fn adopt_log_density(chain: u32) {
    let proposed = target_of(chain);
    state[at(LOG_DENSITY, chain)] = proposed.x;
    state[at(LOG_DENSITY + 1u, chain)] = proposed.y;
}

// β times the gain in log density. The large parts cancel before the small ones are added.
fn tempered_gain(chain: u32) -> f32 {
    let gain = target_of(chain) - log_density_of(chain);
    return state[at(BETA, chain)] * (opaque(gain.x) + opaque(gain.y));
}

// min(1, exp(gain)). `min` would turn a NaN into certain acceptance, so its bits come first.
fn acceptance_chance(gain: f32) -> f32 {
    return select(0.0, exp(min(gain, 0.0)), is_finite(gain));
}

fn load_position(chain: u32) {
    for (var i = 0u; i < INPUTS; i++) {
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
        for (var i = 0u; i < INPUTS; i++) {
            state[at(GRADIENT + i, chain)] = work[at(INPUTS + i, chain)];
        }
    }
    prove(chain);
}

// Welford's update, about the first snapshot so that a large mean costs no digits.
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
    let surprise = opaque(x - moments[first]) - moments[mean];
    let share = 1.0 / f32(args.snapshot + 1u);
    moments[mean] += surprise * share;
    moments[squares] += surprise * surprise * (1.0 - share);
}

fn trace(chain: u32, column: u32, x: f32) {
    if chain < args.traced {
        draws[(args.snapshot * (QUANTITIES + STATISTICS) + column) * args.traced + chain] = x;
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
        for (var quantity = 0u; quantity < QUANTITIES; quantity++) {
            let x = work[at(INPUTS + quantity, chain)];
            add_to_moments(chain, quantity, x);
            trace(chain, quantity, x);
        }
        let log_density = log_density_of(chain);
        trace(chain, QUANTITIES, log_density.x + log_density.y);
        for (var statistic = 1u; statistic < STATISTICS; statistic++) {
            trace(chain, QUANTITIES + statistic, state[at(ACCEPTANCE + statistic - 1u, chain)]);
        }
    }
    prove(chain);
}
