// Loop extrusion, one invocation for each chain: the twin of src/loops/reference.rs.
// src/loops/lanes.rs says why a map of the beads is enough to decide exclusion.
// The host declares BLOCK, PLACES, FREE, LEFT_LEG, RIGHT_LEG and QUANTITIES.

// A slice of work. Both entry points can stop anywhere, and go on in the next dispatch.
struct Slice {
    seed: vec2u,
    step: vec2u,
    first_chain: u32,
    beads: u32,
    extruders: u32,
    energy_shift: u32,
    // The moves of `step`, or the items of the survey, that earlier dispatches have done.
    done: u32,
    count: u32,
    // Snapshots taken earlier in this leg.
    snapshot: u32,
    // Where this snapshot starts in `traces`.
    trace_start: u32,
    traced: u32,
    // The size of the struct is a multiple of eight bytes.
    padding: u32,
}

// Written before each leg, and read after it.
struct Account {
    // The twin of `Tariff` in src/loops/threshold.rs.
    whole: u32,
    fraction: u32,
    steepest: u32,
    accepted_low: u32,
    accepted_high: u32,
}

// Sums over extruders and beads. Energies are (low word, high word).
struct Survey {
    folding: vec2u,
    binding: vec2u,
    length: u32,
    unfolded: u32,
    depth: u32,
}

// What an unfinished step or survey leaves for the next dispatch.
struct Carry {
    own_stream: vec4u,
    block_stream: vec4u,
    survey: Survey,
}

// One quantity of one chain, over a leg. Wide numbers start with the low word.
struct Moments {
    squares: vec3u,
    last: u32,
    sum: vec2u,
}

@group(0) @binding(0) var<uniform> slice: Slice;
// The folding, left and right energies, `beads` words each, and then the logarithms.
@group(0) @binding(1) var<storage, read> tables: array<u32>;
// [extruder][chain]: the packed legs, and their energy.
@group(0) @binding(2) var<storage, read_write> extruders: array<vec2u>;
// [word][chain]: two bits for each cell. Bead b is cell b + 1.
@group(0) @binding(3) var<storage, read_write> maps: array<u32>;
@group(0) @binding(4) var<storage, read_write> accounts: array<Account>;
@group(0) @binding(5) var<storage, read_write> carries: array<Carry>;
// [chain][quantity]
@group(0) @binding(6) var<storage, read_write> moments: array<Moments>;
// [snapshot][traced chain][quantity]
@group(0) @binding(7) var<storage, read_write> traces: array<u32>;

fn map_word(chain: u32, bead: i32) -> u32 {
    return (u32(bead + 1) >> 4u) * job.chains + chain;
}

fn map_shift(bead: i32) -> u32 {
    return 2u * (u32(bead + 1) & 15u);
}

fn held_by(chain: u32, bead: i32) -> u32 {
    return (maps[map_word(chain, bead)] >> map_shift(bead)) & 3u;
}

// Lifts an extruder off the map, or sets it down.
fn toggle(chain: u32, legs: vec2i) {
    maps[map_word(chain, legs.x)] ^= LEFT_LEG << map_shift(legs.x);
    maps[map_word(chain, legs.y)] ^= RIGHT_LEG << map_shift(legs.y);
}

fn unpack_legs(word: u32) -> vec2i {
    return vec2i(vec2u(word & 0xffffu, word >> 16u));
}

fn energy_of(legs: vec2i) -> u32 {
    let beads = i32(slice.beads);
    return tables[legs.y - legs.x] + tables[beads + legs.x] + tables[2 * beads + legs.y];
}

// The legs after a move, or the old ones if exclusion forbids it. Slides and rebinds share
// their reads of the map, since neighbouring chains differ in which they try.
fn propose(chain: u32, old: vec2i, choice: u32) -> vec2i {
    let slides = (choice & 1u) == 0u;
    let site = i32(multiply_high(choice, slice.beads - 3u));
    let shifted = old + vec2i(vec2u(choice, choice >> 1u) & vec2u(2u)) - 1;
    let aim = select(vec2i(site, site + 2), shifted, slides);
    let held = vec3u(held_by(chain, aim.x), held_by(chain, aim.y), held_by(chain, site + 1));

    let wide = min(aim.y, i32(slice.beads) - 1) - max(aim.x, 0) >= 2;
    let may_slide = wide & (held.x != LEFT_LEG) & (held.y != RIGHT_LEG);
    let slid = select(aim, old, held.xy == vec2u(RIGHT_LEG, LEFT_LEG));

    let window = vec3i(aim, site + 1);
    let may_rebind = all((held == vec3u(FREE)) | (window == old.xxx) | (window == old.yyy));
    return select(select(old, aim, may_rebind), select(old, slid, may_slide), slides);
}

fn allowance(bits: u32) -> u32 {
    let odd = (bits >> 1u) | 1u;
    let zeros = countLeadingZeros(odd);
    let mantissa = odd << zeros;
    let entry = 3u * slice.beads + ((mantissa >> 21u) & 1023u);
    let below = tables[entry];
    let above = tables[entry + 1u];
    return (zeros << PLACES) - below - (((above - below) * ((mantissa >> 6u) & 0x7fffu)) >> 15u);
}

// Tries one move, and tells whether it changed the chain.
fn attempt(chain: u32, account: Account, moving: u32, choice: u32, chance: u32) -> bool {
    let slot = moving * job.chains + chain;
    let stored = extruders[slot];
    let old = unpack_legs(stored.x);
    let legs = propose(chain, old, choice);
    let energy = energy_of(legs);
    let rise = max(energy, stored.y) - stored.y;
    let price = rise * account.whole + multiply_high(rise, account.fraction);
    let taken = any(legs != old) & (rise <= account.steepest) & (price <= allowance(chance));
    if taken {
        toggle(chain, old);
        toggle(chain, legs);
        extruders[slot] = vec2u(u32(legs.x) | (u32(legs.y) << 16u), energy);
    }
    return taken;
}

fn add_wide(sum: vec2u, term: u32) -> vec2u {
    let low = sum.x + term;
    return vec2u(low, sum.y + u32(low < term));
}

// Makes `slice.count` moves.
@compute @workgroup_size(WORKGROUP)
fn advance(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let chain = id.x;
    let global_chain = slice.first_chain + chain;
    let account = accounts[chain];
    var own = carries[chain].own_stream;
    var block = carries[chain].block_stream;
    var step = slice.step;
    var done = slice.done;
    var accepted = 0u;
    for (var left = slice.count; left > 0u;) {
        if done == 0u {
            own = open_stream(slice.seed, PURPOSE_MOVE, global_chain, step);
            block = open_stream(slice.seed, PURPOSE_SHARED, global_chain / BLOCK * BLOCK, step);
        }
        let moves = min(left, 2u * slice.extruders - done);
        for (var made = 0u; made < moves; made++) {
            let moving = multiply_high(random_bits(&block), slice.extruders);
            let choice = random_bits(&own);
            accepted += u32(attempt(chain, account, moving, choice, random_bits(&own)));
        }
        left -= moves;
        done = 0u;
        step = later_step(step, 1u);
    }
    carries[chain].own_stream = own;
    carries[chain].block_stream = block;
    let total = add_wide(vec2u(account.accepted_low, account.accepted_high), accepted);
    accounts[chain].accepted_low = total.x;
    accounts[chain].accepted_high = total.y;
    prove(chain);
}

fn rounded(energy: vec2u) -> u32 {
    let shift = slice.energy_shift;
    let raised = add_wide(energy, 1u << (shift - 1u));
    return (raised.x >> shift) | (raised.y << (32u - shift));
}

fn record(chain: u32, quantity: u32, value: u32) {
    let slot = chain * QUANTITIES + quantity;
    var before = Moments();
    if slice.snapshot > 0u { before = moments[slot]; }
    // A value is below 2³¹, so the high word of its square has room for the carry.
    let square = add_wide(vec2u(value * value, multiply_high(value, value)), before.squares.x);
    let squares = vec3u(square.x, add_wide(before.squares.yz, square.y));
    moments[slot] = Moments(squares, value, add_wide(before.sum, value));
    if chain < slice.traced { traces[slice.trace_start + slot] = value; }
}

// Surveys `slice.count` items: first the extruders, then the beads. After the last item it
// records the snapshot.
@compute @workgroup_size(WORKGROUP)
fn snapshot(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let chain = id.x;
    var survey = Survey();
    if slice.done > 0u { survey = carries[chain].survey; }
    let end = slice.done + slice.count;
    var item = slice.done;
    for (; item < min(end, slice.extruders); item++) {
        let stored = extruders[item * job.chains + chain];
        let legs = unpack_legs(stored.x);
        let folding = tables[legs.y - legs.x];
        survey.length += u32(legs.y - legs.x);
        survey.folding = add_wide(survey.folding, folding);
        survey.binding = add_wide(survey.binding, stored.y - folding);
    }
    for (; item < end; item++) {
        let held = held_by(chain, i32(item - slice.extruders));
        survey.depth += u32(held == LEFT_LEG) - u32(held == RIGHT_LEG);
        survey.unfolded += u32(survey.depth == 0u);
    }
    carries[chain].survey = survey;
    if end == slice.extruders + slice.beads {
        let folding = rounded(survey.folding);
        let binding = rounded(survey.binding);
        record(chain, 0u, survey.length);
        record(chain, 1u, survey.unfolded);
        record(chain, 2u, folding + binding);
        record(chain, 3u, folding);
        record(chain, 4u, binding);
    }
    prove(chain);
}
