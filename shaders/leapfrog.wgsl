// The kick and the kinetic energy, for any transition that uses the gradient. A kick reads the
// gradient from the output rows of `work`. The CPU twin is crates/posterior/src/cpu/leapfrog.rs.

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
