// One step of Hamiltonian Monte Carlo: `leapfrog` for all but the last leapfrog step, which
// need no density, and then `conclude`. The twin of src/posterior/cpu/hmc.rs.

// p += share ε β Aᵀ g, where g is the last output.
fn kick(chain: u32, share: f32) {
    let size = share * state[at(STEP_SIZE, chain)] * state[at(BETA, chain)];
    let metric = metric_of(chain);
    let is_dense = metrics[metric] != 0.0;
    for (var j = 0u; j < INPUTS; j++) {
        var force = 0.0;
        if is_dense {
            for (var i = j; i < INPUTS; i++) {
                force += metrics[metric + 1u + i * (i + 1u) / 2u + j] * work[at(INPUTS + i, chain)];
            }
        } else {
            force = metrics[metric + 1u + j] * work[at(INPUTS + j, chain)];
        }
        state[at(MOMENTUM + j, chain)] += size * force;
    }
}

// ½ Σ (p² - 1). Leaving out its mean keeps the sum small, and so its rounding error.
fn excess_kinetic_energy(chain: u32) -> f32 {
    var sum = 0.0;
    for (var i = 0u; i < INPUTS; i++) {
        let p = state[at(MOMENTUM + i, chain)];
        sum += p * p - 1.0;
    }
    return 0.5 * sum;
}

fn begin_trajectory(chain: u32) {
    begin_proposal(chain, args.step);
    state[at(FIRST_KINETIC, chain)] = excess_kinetic_energy(chain);
    for (var i = 0u; i < INPUTS; i++) {
        work[at(INPUTS + i, chain)] = state[at(GRADIENT + i, chain)];
    }
    kick(chain, 0.5);
}

fn accept_or_reject(chain: u32) {
    var kinetic = state[at(FIRST_KINETIC, chain)];
    let last_kinetic = excess_kinetic_energy(chain);
    let gain = tempered_gain(chain) + (kinetic - last_kinetic);
    let diverged = f32(!is_finite(gain) || gain < -DIVERGENCE);
    let chance = acceptance_chance(gain);
    if state[at(THRESHOLD, chain)] < chance {
        adopt_log_density(chain);
        kinetic = last_kinetic;
        for (var i = 0u; i < INPUTS; i++) {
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
    if args.done == 0u && args.first == 0u { begin_trajectory(chain); }
    for (var repeat = 0u; repeat < args.repeats; repeat++) {
        if args.first == 0u { drift(chain); }
        gradient(chain, args.first, args.end);
        if args.end == GRADIENT_UNITS { kick(chain, 1.0); }
    }
    prove(chain);
}

@compute @workgroup_size(WORKGROUP)
fn conclude(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    if args.first == 0u {
        if args.total == 1u { begin_trajectory(chain); }
        drift(chain);
    }
    density_and_gradient(chain, args.first, args.end);
    if args.end == DENSITY_AND_GRADIENT_UNITS {
        kick(chain, 0.5);
        accept_or_reject(chain);
    }
    prove(chain);
}
