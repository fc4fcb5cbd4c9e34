// Measures, counts and copies the chains of loops.wgsl. Each entry point does `slice.count`
// items, from item `slice.done` on.

// Sums over extruders and beads.
struct Survey {
    folding: vec2u,
    binding: vec2u,
    tracks: vec2u,
    contrast: vec2u,
    length: u32,
    unfolded: u32,
    depth: u32,
}

// One quantity of one chain, over a leg.
struct Moments {
    squares: vec3u,
    last: u32,
    sum: vec2u,
}

// [chain][quantity]
@group(0) @binding(5) var<storage, read_write> moments: array<Moments>;
// [snapshot][traced chain][quantity]. Between legs, rows of `words` pass through it.
@group(0) @binding(6) var<storage, read_write> traces: array<u32>;
// Loops shorter than BAND as [group][length][left leg]; from STATE_COUNTS_AT, states as
// [group][bead][state]; and at LOG_AT the length of a log of longer loops, and then its entries
// (group, packed legs). The host empties the log before it can overflow.
@group(0) @binding(7) var<storage, read_write> counts: array<atomic<u32>>;

fn rounded(energy: vec2u) -> u32 {
    let raised = add_wide(energy, 1u << (ENERGY_SHIFT - 1u));
    return (raised.x >> ENERGY_SHIFT) | (raised.y << (32u - ENERGY_SHIFT));
}

fn record(chain: u32, quantity: u32, value: u32) {
    let slot = chain * READINGS + quantity;
    var before = Moments();
    if slice.snapshot > 0u { before = moments[slot]; }
    // A value is below 2³¹, so the high word of its square has room for the carry.
    let square = add_wide(vec2u(value * value, multiply_high(value, value)), before.squares.x);
    let squares = vec3u(square.x, add_wide(before.squares.yz, square.y));
    moments[slot] = Moments(squares, value, add_wide(before.sum, value));
    if chain < slice.traced { traces[slice.trace_start + slot] = value; }
}

fn record_all(chain: u32, survey: Survey) {
    let folding = rounded(survey.folding);
    let binding = rounded(survey.binding);
    let tracks = rounded(survey.tracks);
    let contrast = rounded(survey.contrast);
    let potts = rounded(potts_energy(chain));
    record(chain, 0u, survey.length);
    record(chain, 1u, survey.unfolded);
    record(chain, 2u, folding + binding + tracks + contrast + potts);
    record(chain, 3u, folding);
    record(chain, 4u, binding);
    record(chain, 5u, tracks);
    record(chain, 6u, contrast);
    record(chain, 7u, potts);
}

// Surveys the extruders, then the beads. After the last item it records the snapshot.
@compute @workgroup_size(WORKGROUP)
fn snapshot(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let chain = id.x;
    var survey = Survey();
    if slice.done > 0u { survey = carries[chain].survey; }
    let end = slice.done + slice.count;
    var item = slice.done;
    for (; item < min(end, EXTRUDERS); item++) {
        let legs = legs_of(chain, item);
        let folding = folding_of(item, legs);
        var parts = vec2u(0u);
        if TRACKS { parts.x = sided(TRACKS_AT, legs); }
        if CONTRAST { parts.y = sided(CONTRAST_AT, legs); }
        let binding = words[at(ENERGY_ROW + item, chain)] - folding - parts.x - parts.y;
        survey.length += u32(legs.y - legs.x);
        survey.folding = add_wide(survey.folding, folding);
        survey.binding = add_wide(survey.binding, binding);
        survey.tracks = add_wide(survey.tracks, parts.x);
        survey.contrast = add_wide(survey.contrast, parts.y);
    }
    for (; item < end; item++) {
        let held = held_by(chain, i32(item - EXTRUDERS));
        survey.depth += u32(held == LEFT_LEG) - u32(held == RIGHT_LEG);
        survey.unfolded += u32(survey.depth == 0u);
    }
    carries[chain].survey = survey;
    if end == EXTRUDERS + BEADS { record_all(chain, survey); }
    prove(chain);
}

// Counts the loops, then any states.
@compute @workgroup_size(WORKGROUP)
fn count(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let chain = id.x;
    let group = (slice.first_chain + chain) % GROUPS;
    let end = slice.done + select(0u, slice.count, chain < slice.cold);
    for (var item = slice.done; item < end; item++) {
        if item >= EXTRUDERS {
            let bead = item - EXTRUDERS;
            let cell = (group * BEADS + bead) * STATES + state_of(chain, bead);
            atomicAdd(&counts[STATE_COUNTS_AT + cell], 1u);
            continue;
        }
        let legs = vec2u(legs_of(chain, item));
        if legs.y - legs.x < BAND {
            atomicAdd(&counts[(group * BAND + legs.y - legs.x) * BEADS + legs.x], 1u);
        } else {
            let entry = LOG_AT + 1u + 2u * atomicAdd(&counts[LOG_AT], 1u);
            atomicStore(&counts[entry], group);
            atomicStore(&counts[entry + 1u], legs.x | (legs.y << 16u));
        }
    }
    prove(chain);
}

// Sums the running energies of the extruders and the states.
@compute @workgroup_size(WORKGROUP)
fn weigh(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let chain = id.x;
    var total = accounts[chain].total;
    if slice.done == 0u { total = potts_energy(chain); }
    for (var item = slice.done; item < slice.done + slice.count; item++) {
        total = add_wide(total, words[at(ENERGY_ROW + item, chain)]);
    }
    accounts[chain].total = total;
    prove(chain);
}

// The first half of a copy: sets some rows of each chain's ancestor aside.
@compute @workgroup_size(WORKGROUP)
fn lift(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let ancestor = accounts[id.x].ancestor;
    for (var row = 0u; row < slice.count; row++) {
        traces[at(row, id.x)] = words[at(slice.done + row, ancestor)];
    }
    prove(id.x);
}

@compute @workgroup_size(WORKGROUP)
fn put_down(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    for (var row = 0u; row < slice.count; row++) {
        words[at(slice.done + row, id.x)] = traces[at(row, id.x)];
    }
    prove(id.x);
}
