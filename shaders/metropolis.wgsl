// One step of random-walk Metropolis: the density at the chain's position, and then a number of
// proposals. The CPU twin is crates/posterior/src/transition/metropolis.rs.

fn accept_or_reject(chain: u32) {
    let log_ratio = tempered_log_ratio(chain, log_density_of(chain));
    let chance = acceptance_probability(log_ratio);
    note_failure(chain, log_ratio);
    if state[at(THRESHOLD, chain)] < chance {
        adopt_log_density(chain);
        for (var i = 0u; i < axes(); i++) {
            state[at(POSITION + i, chain)] = work[at(i, chain)];
        }
    }
    let share = chance / f32(args.total - 1u);
    state[at(ACCEPTANCE, chain)] += share;
    state[at(ACCEPTANCE_SUM, chain)] += share;
}

@compute @workgroup_size(WORKGROUP)
fn walk(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    for (var run = args.done; run < args.done + args.repeats; run++) {
        if args.first == 0u {
            if run == 0u {
                load_position(chain);
            } else {
                begin_proposal(chain, later_step(args.step, run - 1u));
                drift(chain);
            }
        }
        density(chain, args.first, args.end);
        if args.end == DENSITY_UNITS {
            if run == 0u {
                adopt_log_density(chain);
                state[at(ACCEPTANCE, chain)] = 0.0;
            } else {
                accept_or_reject(chain);
            }
        }
    }
    record_completion(chain);
}
