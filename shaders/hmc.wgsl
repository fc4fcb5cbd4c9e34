// One step of Hamiltonian Monte Carlo: `leapfrog` for the steps that need no density, and then
// `last_leapfrog`. With several threads per chain, both only evaluate the model, and wide.wgsl does
// the rest. The CPU twin is crates/posterior/src/transition/hmc.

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
