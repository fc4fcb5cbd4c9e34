// Measures, counts and copies the chains of loops.wgsl. Each entry point does `params.count`
// items, from item `params.done` on.

// Sums over extruders and beads.
struct Measurement {
    folding: vec2u,
    binding: vec2u,
    tracks: vec2u,
    contrast: vec2u,
    length: u32,
    unfolded: u32,
    depth: u32,
}

// One quantity of one chain, over a segment.
struct Moments {
    squares: vec3u,
    last: u32,
    sum: vec2u,
}

// [chain][quantity]
@group(0) @binding(5) var<storage, read_write> moments: array<Moments>;
// [snapshot][traced chain][quantity]. Between segments it is scratch space for copying chains.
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
    if params.snapshot > 0u { before = moments[slot]; }
    // A value is below 2³¹, so the high word of its square has room for the carry.
    let square = add_wide(vec2u(value * value, multiply_high(value, value)), before.squares.x);
    let squares = vec3u(square.x, add_wide(before.squares.yz, square.y));
    moments[slot] = Moments(squares, value, add_wide(before.sum, value));
    if chain < params.traced { traces[params.trace_start + slot] = value; }
}

fn record_all(chain: u32, measurement: Measurement) {
    let folding = rounded(measurement.folding);
    let binding = rounded(measurement.binding);
    let tracks = rounded(measurement.tracks);
    let contrast = rounded(measurement.contrast);
    let potts = rounded(potts_energy(chain));
    record(chain, 0u, measurement.length);
    record(chain, 1u, measurement.unfolded);
    record(chain, 2u, folding + binding + tracks + contrast + potts);
    record(chain, 3u, folding);
    record(chain, 4u, binding);
    record(chain, 5u, tracks);
    record(chain, 6u, contrast);
    record(chain, 7u, potts);
}

// Measures the extruders, then the beads. After the last item it records the snapshot.
@compute @workgroup_size(WORKGROUP)
fn snapshot(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let chain = id.x;
    var measurement = Measurement();
    if params.done > 0u { measurement = carries[chain].measurement; }
    let end = params.done + params.count;
    var item = params.done;
    for (; item < min(end, EXTRUDERS); item++) {
        let legs = legs_of(chain, item);
        let folding = folding_of(item, legs);
        var parts = vec2u(0u);
        if TRACKS { parts.x = sided(TRACKS_AT, legs); }
        if CONTRAST { parts.y = sided(CONTRAST_AT, legs); }
        let binding = words[at(ENERGY_ROW + item, chain)] - folding - parts.x - parts.y;
        measurement.length += u32(legs.y - legs.x);
        measurement.folding = add_wide(measurement.folding, folding);
        measurement.binding = add_wide(measurement.binding, binding);
        measurement.tracks = add_wide(measurement.tracks, parts.x);
        measurement.contrast = add_wide(measurement.contrast, parts.y);
    }
    for (; item < end; item++) {
        let held = held_by(chain, i32(item - EXTRUDERS));
        measurement.depth += u32(held == LEFT_LEG) - u32(held == RIGHT_LEG);
        measurement.unfolded += u32(measurement.depth == 0u);
    }
    carries[chain].measurement = measurement;
    if end == EXTRUDERS + BEADS { record_all(chain, measurement); }
    record_completion(chain);
}

// Counts the loops, then any states.
@compute @workgroup_size(WORKGROUP)
fn count(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let chain = id.x;
    let group = (params.first_chain + chain) % GROUPS;
    let end = params.done + select(0u, params.count, chain < params.cold);
    for (var item = params.done; item < end; item++) {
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
    record_completion(chain);
}

// Sums the running energies of the extruders and the states.
@compute @workgroup_size(WORKGROUP)
fn sum_energy(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let chain = id.x;
    var total = chain_io[chain].total;
    if params.done == 0u { total = potts_energy(chain); }
    for (var item = params.done; item < params.done + params.count; item++) {
        total = add_wide(total, words[at(ENERGY_ROW + item, chain)]);
    }
    chain_io[chain].total = total;
    record_completion(chain);
}

// Copies some rows of each chain's ancestor to scratch space. `store_rows` writes them back.
@compute @workgroup_size(WORKGROUP)
fn gather_rows(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let ancestor = chain_io[id.x].ancestor;
    for (var row = 0u; row < params.count; row++) {
        traces[at(row, id.x)] = words[at(params.done + row, ancestor)];
    }
    record_completion(id.x);
}

@compute @workgroup_size(WORKGROUP)
fn store_rows(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    for (var row = 0u; row < params.count; row++) {
        words[at(params.done + row, id.x)] = traces[at(row, id.x)];
    }
    record_completion(id.x);
}
