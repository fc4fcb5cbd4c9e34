// The fixed part of sharing a loop among a team. src/density/wgsl/team.rs explains it.
//
// The host declares TEAM_ROW, MEMBER_ROWS and FIRST_SUM, and generates `share_loop`.

fn member_row(member: u32) -> u32 {
    return TEAM_ROW + member * MEMBER_ROWS;
}

// Does one member's share of the units from `args.first` to `args.end`.
@compute @workgroup_size(WORKGROUP)
fn share(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    share_loop(args.routine, chain, id.y, args.members, args.first, args.end);
    work[at(member_row(id.y), chain)] = f32(loops_were_whole());
    if id.y == 0u { prove(chain); }
}

// Adds the members' parts of one sum to the chain's own. Sum 0 is the target.
@compute @workgroup_size(WORKGROUP)
fn gather(@builtin(global_invocation_id) id: vec3u) {
    let chain = id.x;
    if chain >= job.chains { return; }
    let row = wholes[args.table + id.y];
    if id.y > 0u {
        var sum = 0.0;
        for (var member = 0u; member < args.members; member++) {
            sum += work[at(member_row(member) + FIRST_SUM + id.y - 1u, chain)];
        }
        work[at(row, chain)] += sum;
        return;
    }
    var total = vec2f(work[at(row, chain)], work[at(row + 1u, chain)]);
    for (var member = 0u; member < args.members; member++) {
        let own = member_row(member);
        if work[at(own, chain)] != 1.0 { proofs[chain] |= TRUNCATED; }
        work[at(own, chain)] = 0.0;
        total = add_compensated(total, work[at(own + 1u, chain)]) + vec2f(0.0, work[at(own + 2u, chain)]);
        work[at(row + 2u, chain)] += work[at(own + 3u, chain)];
    }
    work[at(row, chain)] = total.x;
    work[at(row + 1u, chain)] = total.y;
    prove(chain);
}
