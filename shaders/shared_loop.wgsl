// Splits a loop among several threads per chain: see crates/density/src/wgsl/shared_loop.rs.
//
// The host declares FIRST_THREAD_ROW, THREAD_ROWS and FIRST_SUM, and generates `share_loop`.

fn thread_row(nth: u32) -> u32 {
    return FIRST_THREAD_ROW + nth * THREAD_ROWS;
}

// Does one thread's share of the units from `args.first` to `args.end`.
@compute @workgroup_size(WORKGROUP)
fn share(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    share_loop(args.routine, chain, id.y, args.threads, args.first, args.end);
    work[at(thread_row(id.y), chain)] = f32(no_loop_truncated());
    if id.y == 0u { record_completion(chain); }
}

// Adds the threads' partial sums to the chain's own, in a fixed order. Sum 0 is the target.
@compute @workgroup_size(WORKGROUP)
fn gather(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    let row = wholes[args.table + id.y];
    if id.y > 0u {
        var sum = 0.0;
        for (var nth = 0u; nth < args.threads; nth++) {
            sum += work[at(thread_row(nth) + FIRST_SUM + id.y - 1u, chain)];
        }
        work[at(row, chain)] += sum;
        return;
    }
    var total = vec2f(work[at(row, chain)], work[at(row + 1u, chain)]);
    for (var nth = 0u; nth < args.threads; nth++) {
        let own = thread_row(nth);
        if work[at(own, chain)] != 1.0 { completions[chain] |= TRUNCATED; }
        work[at(own, chain)] = 0.0;
        total = add_compensated(total, work[at(own + 1u, chain)]) + vec2f(0.0, work[at(own + 2u, chain)]);
        work[at(row + 2u, chain)] += work[at(own + 3u, chain)];
    }
    work[at(row, chain)] = total.x;
    work[at(row + 1u, chain)] = total.y;
    record_completion(chain);
}
