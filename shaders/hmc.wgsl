// One step of Hamiltonian Monte Carlo: `leapfrog` for the steps that need no density, and then
// `last_leapfrog`. With several threads per chain, both only evaluate the model, and wide.wgsl does
// the rest. The CPU twin is crates/posterior/src/transition/hmc.

// β g + w ∇log q on one axis, where g is the last output and `powers` is (β, w).
fn force(chain: u32, powers: vec2f, axis: u32) -> f32 {
    let own = powers.x * work[at(INPUTS + axis, chain)];
    if powers.y == 0.0 { return own; }
    return own + powers.y * (metrics[axis] - work[at(axis, chain)]) * metrics[INPUTS + axis];
}

fn powers_of(chain: u32) -> vec2f {
    return vec2f(state[at(BETA, chain)], state[at(REFERENCE_WEIGHT, chain)]);
}

// p += share ε Aᵀ force
fn kick(chain: u32, share: f32) {
    let size = share * state[at(STEP_SIZE, chain)];
    kick_base(chain, ALL_AXES, size);
    for (var block = 0u; i32(block) < rank_blocks_of(chain); block++) {
        kick_along(chain, ALL_AXES, size, block, force_along(chain, ALL_AXES, block));
    }
}

// The kick by the dense or diagonal part of the metric, on the axes `own`.
fn kick_base(chain: u32, own: vec2u, size: f32) {
    let powers = powers_of(chain);
    let metric = metric_of(chain);
    let is_dense = rank_blocks_of(chain) < 0;
    for (var j = own.x; j < axes(); j += own.y) {
        var sum = 0.0;
        if is_dense {
            for (var i = j; i < axes(); i++) {
                sum += metrics[metric + 1u + i * (i + 1u) / 2u + j] * force(chain, powers, i);
            }
        } else {
            sum = metrics[metric + 1u + j] * force(chain, powers, j);
        }
        state[at(MOMENTUM + j, chain)] += size * sum;
    }
}

fn force_along(chain: u32, own: vec2u, block: u32) -> vec4f {
    let powers = powers_of(chain);
    let metric = metric_of(chain);
    var sums = vec4f();
    for (var i = own.x; i < axes(); i += own.y) {
        sums += block_entries(metric, block, i, 1u) * force(chain, powers, i);
    }
    return sums;
}

fn kick_along(chain: u32, own: vec2u, size: f32, block: u32, sums: vec4f) {
    let metric = metric_of(chain);
    for (var i = own.x; i < axes(); i += own.y) {
        state[at(MOMENTUM + i, chain)] += size * dot(block_entries(metric, block, i, 0u), sums);
    }
}

// ½ Σ (p² - 1). Leaving out its mean keeps the sum small, and so its rounding error.
fn excess_kinetic_energy(chain: u32) -> f32 {
    var sum = 0.0;
    for (var i = 0u; i < axes(); i++) {
        let p = state[at(MOMENTUM + i, chain)];
        sum += p * p - 1.0;
    }
    return 0.5 * sum;
}

fn begin_trajectory(chain: u32, step: vec2u) {
    begin_proposal(chain, step);
    state[at(FIRST_KINETIC, chain)] = excess_kinetic_energy(chain);
    for (var i = 0u; i < axes(); i++) {
        work[at(INPUTS + i, chain)] = state[at(GRADIENT + i, chain)];
    }
}

fn begin_and_kick(chain: u32) {
    begin_trajectory(chain, args.step);
    kick(chain, 0.5);
}

fn accept_or_reject(chain: u32) {
    var kinetic = state[at(FIRST_KINETIC, chain)];
    let last_kinetic = excess_kinetic_energy(chain);
    let log_ratio = tempered_log_ratio(chain, log_density_of(chain)) + (kinetic - last_kinetic);
    let diverged = f32(!is_finite(log_ratio) || log_ratio < -DIVERGENCE);
    let chance = acceptance_probability(log_ratio);
    note_failure(chain, log_ratio);
    if state[at(THRESHOLD, chain)] < chance {
        adopt_log_density(chain);
        kinetic = last_kinetic;
        for (var i = 0u; i < axes(); i++) {
            state[at(POSITION + i, chain)] = work[at(i, chain)];
            state[at(GRADIENT + i, chain)] = work[at(INPUTS + i, chain)];
        }
    }
    let log_density = log_density_of(chain);
    let potential = -state[at(BETA, chain)] * (log_density.x + log_density.y);
    state[at(ENERGY, chain)] = potential + kinetic + 0.5 * f32(INPUTS);
    state[at(ACCEPTANCE, chain)] = chance;
    state[at(DIVERGED, chain)] = diverged;
    state[at(LEAPFROG_STEPS, chain)] = f32(args.total);
    state[at(ACCEPTANCE_SUM, chain)] += chance;
    state[at(DIVERGENCES, chain)] += diverged;
}

@compute @workgroup_size(WORKGROUP)
fn leapfrog(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    let is_one_thread = args.threads == 0u;
    if is_one_thread && args.done == 0u && args.first == 0u { begin_and_kick(chain); }
    for (var repeat = 0u; repeat < args.repeats; repeat++) {
        if is_one_thread && args.first == 0u { drift(chain); }
        gradient(chain, args.first, args.end);
        if is_one_thread && args.end == GRADIENT_UNITS { kick(chain, 1.0); }
    }
    record_completion(chain);
}

@compute @workgroup_size(WORKGROUP)
fn last_leapfrog(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    let is_one_thread = args.threads == 0u;
    if is_one_thread && args.first == 0u {
        if args.total == 1u { begin_and_kick(chain); }
        drift(chain);
    }
    density_and_gradient(chain, args.first, args.end);
    if is_one_thread && args.end == DENSITY_AND_GRADIENT_UNITS {
        kick(chain, 0.5);
        accept_or_reject(chain);
    }
    record_completion(chain);
}
