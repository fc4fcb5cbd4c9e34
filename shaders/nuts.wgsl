// Multinomial NUTS, on top of hmc.wgsl. crates/posterior/src/transition/nuts is the CPU twin, and
// explains the method. Each iteration of `grow` adds one leaf to each chain's tree, until the chain
// has `args.total` draws in its draw buffer. The tree's current draw is the chain's position.

const GO_ON = 0u;
const STOP = 1u;
const STOP_DIVERGED = 2u;
const STOP_AT_LIMIT = 3u;

// A point is two rows of log density, the position and the gradient.
const POINT_ROWS = 2u + 2u * INPUTS;
// A subtree is its first momentum, its last and their sum. The carried one ends at MOMENTUM.
const CARRIED = SUBTREES + 3u * INPUTS * MAX_DEPTH;
// A buffered draw is the statistics from ACCEPTANCE on, the log density and the position.
const DRAW_ROWS = POSITION + INPUTS - ACCEPTANCE;

fn subtree_at(level: u32) -> u32 {
    return SUBTREES + 3u * INPUTS * level;
}

fn copy_rows(chain: u32, source: u32, destination: u32, rows: u32) {
    for (var i = 0u; i < rows + job.zero; i++) {
        state[at(destination + i, chain)] = state[at(source + i, chain)];
    }
}

fn log_add_exp(a: f32, b: f32) -> f32 {
    return max(a, b) + log(1.0 + exp(-abs(a - b)));
}

fn start_subtree(chain: u32, subtree: u32) {
    for (var i = 0u; i < axes(); i++) {
        let p = state[at(MOMENTUM + i, chain)];
        state[at(subtree + i, chain)] = p;
        state[at(subtree + INPUTS + i, chain)] = p;
        state[at(subtree + 2u * INPUTS + i, chain)] = p;
    }
}

fn start_tree(chain: u32) {
    begin_trajectory(chain, later_step(args.step, u32(state[at(DONE, chain)])));
    start_subtree(chain, subtree_at(0u));
    copy_rows(chain, LOG_DENSITY, FAR_END, POINT_ROWS);
    let log_density = log_density_of(chain);
    let potential = -state[at(BETA, chain)] * (log_density.x + log_density.y);
    state[at(FIRST_ENERGY, chain)] = potential + state[at(FIRST_KINETIC, chain)] + 0.5 * f32(INPUTS);
    state[at(ENERGY, chain)] = state[at(FIRST_ENERGY, chain)];
    state[at(LEAVES, chain)] = 1.0;
    state[at(WEIGHT, chain)] = 0.0;
    state[at(ACCEPTANCE, chain)] = 0.0;
    state[at(LEAPFROG_STEPS, chain)] = 0.0;
}

// Joins a subtree to the carried one, and returns whether there is no U-turn.
fn join_subtrees(chain: u32, before: u32) -> bool {
    var at_first = vec3f();
    var at_last = vec3f();
    for (var i = 0u; i < axes(); i++) {
        let a = vec3f(state[at(before + i, chain)], state[at(before + INPUTS + i, chain)], state[at(before + 2u * INPUTS + i, chain)]);
        let b = vec3f(state[at(CARRIED + i, chain)], state[at(MOMENTUM + i, chain)], state[at(CARRIED + 2u * INPUTS + i, chain)]);
        // The whole, and each subtree with the nearest leaf of the other.
        let sums = vec3f(a.z + b.z, a.z + b.x, a.y + b.z);
        at_first += vec3f(a.x, a.x, a.y) * sums;
        at_last += vec3f(b.y, b.x, b.y) * sums;
        state[at(CARRIED + i, chain)] = a.x;
        state[at(CARRIED + 2u * INPUTS + i, chain)] = sums.x;
    }
    return all(min(at_first, at_last) > vec3f());
}

// Goes the other way, from the far end of the whole tree, which is `subtree`.
fn reverse(chain: u32, subtree: u32) {
    for (var i = 0u; i < axes(); i++) {
        let p = state[at(subtree + i, chain)];
        state[at(subtree + i, chain)] = state[at(MOMENTUM + i, chain)];
        state[at(subtree + INPUTS + i, chain)] = p;
        state[at(MOMENTUM + i, chain)] = p;
    }
    for (var i = 0u; i < 2u * axes(); i++) {
        let near = work[at(i, chain)];
        work[at(i, chain)] = state[at(FAR_END + 2u + i, chain)];
        state[at(FAR_END + 2u + i, chain)] = near;
    }
    state[at(STEP_SIZE, chain)] *= -1.0;
}

fn add_leaf(chain: u32) -> u32 {
    let leaves = u32(state[at(LEAVES, chain)]);
    // The far end's log density is never swapped, so it is still that of the first point.
    let first = vec2f(state[at(FAR_END, chain)], state[at(FAR_END + 1u, chain)]);
    let log_ratio = tempered_log_ratio(chain, first) + (state[at(FIRST_KINETIC, chain)] - excess_kinetic_energy(chain));
    state[at(LEAPFROG_STEPS, chain)] += 1.0;
    note_failure(chain, log_ratio);
    if !is_finite(log_ratio) || log_ratio < -DIVERGENCE { return STOP_DIVERGED; }
    state[at(ACCEPTANCE, chain)] += acceptance_probability(log_ratio);

    let step = later_step(args.step, u32(state[at(DONE, chain)]));
    var stream = open_stream(args.seed, PURPOSE_TREE + (leaves << 8u), args.first_chain + chain, step);
    var half_weight = log_ratio;
    if countOneBits(leaves) > 1u {
        half_weight = log_add_exp(state[at(HALF_WEIGHT, chain)], log_ratio);
    }
    state[at(HALF_WEIGHT, chain)] = half_weight;
    if unit_interval(random_bits(&stream)) < exp(log_ratio - half_weight) {
        state[at(CANDIDATE, chain)] = target_of(chain).x;
        state[at(CANDIDATE + 1u, chain)] = target_of(chain).y;
        state[at(CANDIDATE_LOG_RATIO, chain)] = log_ratio;
        for (var i = 0u; i < 2u * axes(); i++) {
            state[at(CANDIDATE + 2u + i, chain)] = work[at(i, chain)];
        }
    }

    start_subtree(chain, CARRIED);
    let carries = countTrailingZeros(~leaves);
    let depth = firstLeadingBit(leaves);
    for (var level = 0u; level < carries; level++) {
        if level == depth {
            let weight = state[at(WEIGHT, chain)];
            if unit_interval(random_bits(&stream)) < acceptance_probability(half_weight - weight) {
                copy_rows(chain, CANDIDATE, LOG_DENSITY, POINT_ROWS);
                state[at(ENERGY, chain)] = state[at(FIRST_ENERGY, chain)] - state[at(CANDIDATE_LOG_RATIO, chain)];
            }
            state[at(WEIGHT, chain)] = log_add_exp(weight, half_weight);
            state[at(LEAVES, chain)] = f32(leaves + 1u);
        }
        if !join_subtrees(chain, subtree_at(level)) { return STOP; }
    }
    if carries == MAX_DEPTH { return STOP_AT_LIMIT; }
    state[at(LEAVES, chain)] = f32(leaves + 1u);
    copy_rows(chain, CARRIED, subtree_at(carries), 3u * INPUTS);
    if carries > depth && (random_bits(&stream) >> 31u) == 1u {
        reverse(chain, subtree_at(carries));
    }
    return GO_ON;
}

fn end_transition(chain: u32, outcome: u32) {
    state[at(ACCEPTANCE, chain)] /= state[at(LEAPFROG_STEPS, chain)];
    state[at(STEP_SIZE, chain)] = abs(state[at(STEP_SIZE, chain)]);
    state[at(DIVERGED, chain)] = f32(outcome == STOP_DIVERGED);
    state[at(REACHED_LIMIT, chain)] = f32(outcome == STOP_AT_LIMIT);
    state[at(TREE_DEPTH, chain)] = f32(firstLeadingBit(u32(state[at(LEAVES, chain)])));
    state[at(ACCEPTANCE_SUM, chain)] += state[at(ACCEPTANCE, chain)];
    state[at(DIVERGENCES, chain)] += state[at(DIVERGED, chain)];
    state[at(LEAPFROG_SUM, chain)] += state[at(LEAPFROG_STEPS, chain)];
    state[at(MAX_DEPTH_HITS, chain)] += state[at(REACHED_LIMIT, chain)];
    copy_rows(chain, ACCEPTANCE, DRAW_BUFFER + u32(state[at(DONE, chain)]) * DRAW_ROWS, DRAW_ROWS);
    state[at(DONE, chain)] += 1.0;
}

@compute @workgroup_size(WORKGROUP)
fn grow(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    if args.done == 0u && args.first == 0u {
        state[at(DONE, chain)] = 0.0;
        state[at(LEAVES, chain)] = 0.0;
    }
    for (var repeat = 0u; repeat < args.repeats && u32(state[at(DONE, chain)]) < args.total; repeat++) {
        if args.first == 0u {
            if state[at(LEAVES, chain)] == 0.0 { start_tree(chain); }
            kick(chain, 0.5);
            drift(chain);
        }
        density_and_gradient(chain, args.first, args.end);
        if args.end == DENSITY_AND_GRADIENT_UNITS {
            kick(chain, 0.5);
            let outcome = add_leaf(chain);
            if outcome != GO_ON {
                end_transition(chain, outcome);
                state[at(LEAVES, chain)] = 0.0;
            }
        }
    }
    record_completion(chain);
}

// Restores the chain to its state after buffered transition `args.done`, except for its gradient.
@compute @workgroup_size(WORKGROUP)
fn replay(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    copy_rows(chain, DRAW_BUFFER + args.done * DRAW_ROWS, ACCEPTANCE, DRAW_ROWS);
    record_completion(chain);
}
