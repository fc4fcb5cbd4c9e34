// The moves of loop extrusion, with one invocation for each chain. They match reference.rs in
// crates/loops/src, where lanes/moves.rs explains why the occupancy map decides exclusion.
// loops_measure.wgsl measures the chains. device/program.rs declares the names in capitals as
// constants, so an option that is off leaves no code.

// The work of one dispatch. Every entry point can stop at any item, and resume in the next
// dispatch.
struct LoopsParams {
    seed: vec2u,
    step: vec2u,
    first_chain: u32,
    // The moves of `step`, or the items of another task, that earlier dispatches have done.
    done: u32,
    count: u32,
    // Snapshots taken earlier in this segment.
    snapshot: u32,
    // Where this snapshot starts in `traces`.
    trace_start: u32,
    traced: u32,
    // The number of chains that enter the histogram.
    cold: u32,
    // The size of the struct is a multiple of eight bytes.
    padding: u32,
}

// A chain's inputs and output. The host writes it before each task, and reads it afterwards.
struct ChainIo {
    // As `AcceptanceRule` in acceptance.rs.
    whole: u32,
    fraction: u32,
    max_delta: u32,
    // The chain to copy.
    ancestor: u32,
    // Accepted moves, or units of energy. 64-bit integers have the low word first.
    total: vec2u,
}

// What an unfinished step or measurement leaves for the next dispatch.
struct Carry {
    own_stream: vec4u,
    block_stream: vec4u,
    measurement: Measurement,
}

@group(0) @binding(0) var<uniform> params: LoopsParams;
// Each table starts at its constant `…_AT`.
@group(0) @binding(1) var<storage, read> tables: array<u32>;
// [row][chain]. From LEGS_ROW, each extruder's packed legs; from STATE_ROW, each bead's state and
// partner; from ENERGY_ROW, each extruder's energy; from POTTS_ROW, the Potts energy; and from
// MAP_ROW, two bits for each cell of the map. Bead b is cell b + 1.
@group(0) @binding(2) var<storage, read_write> words: array<u32>;
@group(0) @binding(3) var<storage, read_write> chain_io: array<ChainIo>;
@group(0) @binding(4) var<storage, read_write> carries: array<Carry>;

fn at(row: u32, chain: u32) -> u32 {
    return row * job.chains + chain;
}

fn map_word(chain: u32, bead: i32) -> u32 {
    return at(MAP_ROW + (u32(bead + 1) >> 4u), chain);
}

fn map_shift(bead: i32) -> u32 {
    return 2u * (u32(bead + 1) & 15u);
}

fn held_by(chain: u32, bead: i32) -> u32 {
    return (words[map_word(chain, bead)] >> map_shift(bead)) & 3u;
}

// Removes an extruder from the occupancy map, or adds it.
fn toggle(chain: u32, legs: vec2i) {
    words[map_word(chain, legs.x)] ^= LEFT_LEG << map_shift(legs.x);
    words[map_word(chain, legs.y)] ^= RIGHT_LEG << map_shift(legs.y);
}

fn legs_of(chain: u32, nth: u32) -> vec2i {
    let word = words[at(LEGS_ROW + nth, chain)];
    return vec2i(vec2u(word & 0xffffu, word >> 16u));
}

fn folding_of(nth: u32, legs: vec2i) -> u32 {
    return tables[FOLDING_AT + select(0u, BEADS, nth >= FIRST_FAMILY) + u32(legs.y - legs.x)];
}

// Sums the legs' entries in a table of left legs that is followed by one of right legs.
fn sided(start: u32, legs: vec2i) -> u32 {
    return tables[start + u32(legs.x)] + tables[start + BEADS + u32(legs.y)];
}

fn energy_of(nth: u32, legs: vec2i) -> u32 {
    var energy = folding_of(nth, legs) + sided(SIDES_AT, legs);
    if PAIRS { energy += tables[PAIRS_AT + u32(legs.y) * u32(legs.y - 1) / 2u + u32(legs.x)]; }
    return energy;
}

// The legs after a slide or a rebind, or the old ones if exclusion forbids it. The two share
// their reads of the map, since neighbouring chains differ in which they try.
fn extrude(chain: u32, old: vec2i, choice: u32) -> vec2i {
    let slides = (choice & 1u) == 0u;
    var site = i32(multiply_high(choice, SITES));
    if LOADING {
        let entry = tables[LOADING_AT + u32(site)];
        if ((choice * SITES) >> 16u) >= (entry & 0xffffu) { site = i32(entry >> 16u); }
    }
    var shifted = old + vec2i(vec2u(choice, choice >> 1u) & vec2u(2u)) - 1;
    if ONE_WAY { shifted = old + vec2i(-1, 1); }
    let aim = select(vec2i(site, site + 2), shifted, slides);
    var held = vec3u(held_by(chain, aim.x), held_by(chain, aim.y), FREE);
    if !CROSSING { held.z = held_by(chain, site + 1); }

    let wide = min(aim.y, i32(BEADS) - 1) - max(aim.x, 0) >= 2;
    let may_slide = wide & (held.x != LEFT_LEG) & (held.y != RIGHT_LEG);
    let slid = select(aim, old, held.xy == vec2u(RIGHT_LEG, LEFT_LEG));

    let window = vec3i(aim, site + 1);
    let may_rebind = all((held == vec3u(FREE)) | (window == old.xxx) | (window == old.yyy));
    return select(select(old, aim, may_rebind), select(old, slid, may_slide), slides);
}

// As jump.rs. Returns the old legs if the new ones form no loop, or land on another extruder's.
fn jump(chain: u32, old: vec2i, bits: u32, choice: u32) -> vec2i {
    let kind = bits & 7u;
    let hop = (BEADS / 2u) >> (((bits >> 16u) * SCALES) >> 16u);
    let reach = select(select(hop, BEADS / 2u, kind > 5u), 1u, kind < 3u);
    let reaches = select(vec2u(reach), vec2u(0u), vec2u(kind) == vec2u(4u, 3u));
    let own = vec2u(choice, select(choice >> 16u, choice, kind == 6u));
    let size = ((((own & vec2u(0x7fffu)) * (2u * reaches + 1u)) >> vec2u(15u)) + 1u) / 2u;
    let moved = vec2u(old) + select(BEADS - size, size, (own & vec2u(0x8000u)) == vec2u(0u));
    let aim = vec2i(select(moved - BEADS, moved, moved < vec2u(BEADS)));
    let held = vec2u(held_by(chain, aim.x), held_by(chain, aim.y));
    let free = all((held == vec2u(FREE)) | (aim == old.xx) | (aim == old.yy));
    return select(old, aim, free & (aim.y - aim.x >= 2));
}

fn interleaves(chain: u32, moving: u32, legs: vec2i) -> bool {
    for (var nth = 0u; nth < EXTRUDERS; nth++) {
        let inside = vec2u(legs_of(chain, nth) - legs.x) < vec2u(u32(legs.y - legs.x));
        if (inside.x != inside.y) & (nth != moving) { return true; }
    }
    return false;
}

fn minus_log2(bits: u32) -> u32 {
    let odd = (bits >> 1u) | 1u;
    let zeros = countLeadingZeros(odd);
    let mantissa = odd << zeros;
    let entry = LOGARITHMS_AT + ((mantissa >> 21u) & 1023u);
    let below = tables[entry];
    let above = tables[entry + 1u];
    return (zeros << PLACES) - below - (((above - below) * ((mantissa >> 6u) & 0x7fffu)) >> 15u);
}

fn accepts(io: ChainIo, change: i32, draw: u32) -> bool {
    let delta_e = u32(max(change, 0));
    let exponent = delta_e * io.whole + multiply_high(delta_e, io.fraction);
    return (delta_e <= io.max_delta) & (exponent <= minus_log2(draw));
}

fn add_wide(sum: vec2u, term: u32) -> vec2u {
    let low = sum.x + term;
    return vec2u(low, sum.y + u32(low < term));
}

fn potts_energy(chain: u32) -> vec2u {
    if STATES == 0u { return vec2u(0u); }
    return vec2u(words[at(POTTS_ROW, chain)], words[at(POTTS_ROW + 1u, chain)]);
}

fn add_potts(chain: u32, delta_e: i32) {
    let sum = add_wide(potts_energy(chain), u32(delta_e));
    words[at(POTTS_ROW, chain)] = sum.x;
    words[at(POTTS_ROW + 1u, chain)] = sum.y - u32(delta_e < 0);
}

fn state_of(chain: u32, bead: u32) -> u32 {
    return words[at(STATE_ROW + bead, chain)] & 0xffffu;
}

// 1 if the loop is a bond between equal states.
fn matching(chain: u32, legs: vec2i) -> i32 {
    let equal = state_of(chain, u32(legs.x)) == state_of(chain, u32(legs.y));
    return i32(equal & (legs.y - legs.x > 1));
}

fn set_partners(chain: u32, legs: vec2i, partners: vec2i) {
    let beads = vec2u(legs);
    words[at(STATE_ROW + beads.x, chain)] = state_of(chain, beads.x) | (u32(partners.x) << 16u);
    words[at(STATE_ROW + beads.y, chain)] = state_of(chain, beads.y) | (u32(partners.y) << 16u);
}

// Tries to change the state of one bead.
fn change_state(chain: u32, io: ChainIo, bead: u32, choice: u32, draw: u32) -> bool {
    let word = words[at(STATE_ROW + bead, chain)];
    let old = word & 0xffffu;
    var state = multiply_high(choice, STATES);
    state += u32(state == old);
    if EQUILIBRIUM { state = old + 1u + multiply_high(choice, max(STATES, 1u) - 1u); }
    state -= select(0u, STATES, state >= STATES);
    var lost = 0;
    for (var nth = tables[STARTS_AT + bead]; nth < tables[STARTS_AT + bead + 1u]; nth++) {
        let theirs = state_of(chain, tables[NEIGHBOURS_AT + nth]);
        lost += i32(theirs == old) - i32(theirs == state);
    }
    if (word >> 16u) != bead {
        let theirs = state_of(chain, word >> 16u);
        lost += i32(theirs == old) - i32(theirs == state);
    }
    let delta_e = lost * BOND + (i32(state) - i32(old)) * i32(tables[FIELD_AT + bead]);
    let taken = accepts(io, delta_e, draw);
    if taken {
        words[at(STATE_ROW + bead, chain)] = word - old + state;
        add_potts(chain, delta_e);
    }
    return taken;
}

// Tries one move, and tells whether it changed the chain.
fn attempt(chain: u32, io: ChainIo, block: ptr<function, vec4u>, choice: u32, draw: u32) -> bool {
    if STATES > 0u {
        if random_bits(block) < STATE_THRESHOLD {
            return change_state(chain, io, multiply_high(random_bits(block), BEADS), choice, draw);
        }
    }
    let moving = multiply_high(random_bits(block), EXTRUDERS);
    let old = legs_of(chain, moving);
    var legs = old;
    var may_interleave = false;
    if EQUILIBRIUM {
        let bits = random_bits(block);
        legs = jump(chain, old, bits, choice);
        may_interleave = !CROSSING & ((bits & 7u) >= 3u);
    } else {
        legs = extrude(chain, old, choice);
    }
    let energy = energy_of(moving, legs);
    var bond_delta = 0;
    if LOOPS_ARE_BONDS { bond_delta = (matching(chain, old) - matching(chain, legs)) * BOND; }
    let delta_e = i32(energy - words[at(ENERGY_ROW + moving, chain)]) + bond_delta;
    var taken = any(legs != old) & accepts(io, delta_e, draw);
    if may_interleave & taken { taken = !interleaves(chain, moving, legs); }
    if taken {
        toggle(chain, old);
        toggle(chain, legs);
        words[at(LEGS_ROW + moving, chain)] = u32(legs.x) | (u32(legs.y) << 16u);
        words[at(ENERGY_ROW + moving, chain)] = energy;
        if LOOPS_ARE_BONDS {
            set_partners(chain, old, old);
            set_partners(chain, legs, select(legs, legs.yx, legs.y - legs.x > 1));
            add_potts(chain, bond_delta);
        }
    }
    return taken;
}

// Makes `params.count` moves.
@compute @workgroup_size(WORKGROUP)
fn advance(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let chain = id.x;
    let global_chain = params.first_chain + chain;
    let io = chain_io[chain];
    var own = carries[chain].own_stream;
    var block = carries[chain].block_stream;
    var step = params.step;
    var done = params.done;
    var accepted = 0u;
    for (var left = params.count; left > 0u;) {
        if done == 0u {
            own = open_stream(params.seed, PURPOSE_MOVE, global_chain, step);
            block = open_stream(params.seed, PURPOSE_SHARED, global_chain / BLOCK * BLOCK, step);
        }
        let moves = min(left, 2u * EXTRUDERS - done);
        for (var made = 0u; made < moves; made++) {
            let choice = random_bits(&own);
            accepted += u32(attempt(chain, io, &block, choice, random_bits(&own)));
        }
        left -= moves;
        done = 0u;
        step = later_step(step, 1u);
    }
    carries[chain].own_stream = own;
    carries[chain].block_stream = block;
    chain_io[chain].total = add_wide(io.total, accepted);
    record_completion(chain);
}
