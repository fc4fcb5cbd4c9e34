// A trajectory in many dimensions, whose axes are split among `args.threads` threads per chain.
// Each kick and each drift is a dispatch of `kick_or_drift`, after one of `project` if the metric
// has low-rank blocks.

fn part_row(block: u32, thread_index: u32) -> u32 {
    return PARTS + 4u * (block * args.threads + thread_index);
}

@compute @workgroup_size(WORKGROUP)
fn wide_begin(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    begin_trajectory(chain, args.step);
    record_completion(chain);
}

@compute @workgroup_size(WORKGROUP)
fn wide_accept(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    accept_or_reject(chain);
    record_completion(chain);
}

// One thread's partial sums of the products with each block's vectors.
@compute @workgroup_size(WORKGROUP)
fn project(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    let own = vec2u(id.y, args.threads);
    for (var block = 0u; i32(block) < rank_blocks_of(chain); block++) {
        var sums: vec4f;
        if args.share == 0.0 {
            sums = momentum_along(chain, own, block);
        } else {
            sums = force_along(chain, own, block);
        }
        let row = part_row(block, id.y);
        state[at(row, chain)] = sums.x;
        state[at(row + 1u, chain)] = sums.y;
        state[at(row + 2u, chain)] = sums.z;
        state[at(row + 3u, chain)] = sums.w;
    }
    // Thread 0 has the most axes, so its completion check covers the others.
    if id.y == 0u { record_completion(chain); }
}

fn sum_of_parts(chain: u32, block: u32) -> vec4f {
    var sums = vec4f();
    for (var thread_index = 0u; thread_index < args.threads; thread_index++) {
        let row = part_row(block, thread_index);
        sums += vec4f(state[at(row, chain)], state[at(row + 1u, chain)], state[at(row + 2u, chain)], state[at(row + 3u, chain)]);
    }
    return sums;
}

// A drift also clears the gradient, which is the first work of the function that follows it.
@compute @workgroup_size(WORKGROUP)
fn kick_or_drift(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    let own = vec2u(id.y, args.threads);
    let size = args.share * state[at(STEP_SIZE, chain)];
    if args.share == 0.0 {
        drift_base(chain, own);
        for (var i = own.x; i < axes(); i += own.y) {
            work[at(INPUTS + i, chain)] = 0.0;
        }
    } else {
        kick_base(chain, own, size);
    }
    for (var block = 0u; i32(block) < rank_blocks_of(chain); block++) {
        let sums = sum_of_parts(chain, block);
        if args.share == 0.0 {
            drift_along(chain, own, block, sums);
        } else {
            kick_along(chain, own, size, block, sums);
        }
    }
    if id.y == 0u { record_completion(chain); }
}
