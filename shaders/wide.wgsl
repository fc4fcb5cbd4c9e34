// A trajectory in many dimensions, whose axes a team of `args.members` shares out. Each kick and
// each drift is a dispatch of `push`, after one of `project` if the metric has panels.

fn part_row(panel: u32, member: u32) -> u32 {
    return PARTS + 4u * (panel * args.members + member);
}

@compute @workgroup_size(WORKGROUP)
fn depart(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    begin_trajectory(chain, args.step);
    prove(chain);
}

@compute @workgroup_size(WORKGROUP)
fn arrive(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    accept_or_reject(chain);
    prove(chain);
}

// One member's part of the products with each panel's vectors.
@compute @workgroup_size(WORKGROUP)
fn project(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    let own = vec2u(id.y, args.members);
    for (var panel = 0u; i32(panel) < panels_of(chain); panel++) {
        var sums: vec4f;
        if args.share == 0.0 {
            sums = momentum_along(chain, own, panel);
        } else {
            sums = force_along(chain, own, panel);
        }
        let row = part_row(panel, id.y);
        state[at(row, chain)] = sums.x;
        state[at(row + 1u, chain)] = sums.y;
        state[at(row + 2u, chain)] = sums.z;
        state[at(row + 3u, chain)] = sums.w;
    }
    // No member has more axes than the first.
    if id.y == 0u { prove(chain); }
}

fn sum_of_parts(chain: u32, panel: u32) -> vec4f {
    var sums = vec4f();
    for (var member = 0u; member < args.members; member++) {
        let row = part_row(panel, member);
        sums += vec4f(state[at(row, chain)], state[at(row + 1u, chain)], state[at(row + 2u, chain)], state[at(row + 3u, chain)]);
    }
    return sums;
}

// A drift also clears the gradient, which is the first work of the function that follows it.
@compute @workgroup_size(WORKGROUP)
fn push(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    let own = vec2u(id.y, args.members);
    let size = args.share * state[at(STEP_SIZE, chain)];
    if args.share == 0.0 {
        drift_without_panels(chain, own);
        for (var i = own.x; i < axes(); i += own.y) {
            work[at(INPUTS + i, chain)] = 0.0;
        }
    } else {
        kick_without_panels(chain, own, size);
    }
    for (var panel = 0u; i32(panel) < panels_of(chain); panel++) {
        let sums = sum_of_parts(chain, panel);
        if args.share == 0.0 {
            drift_along(chain, own, panel, sums);
        } else {
            kick_along(chain, own, size, panel, sums);
        }
    }
    if id.y == 0u { prove(chain); }
}
