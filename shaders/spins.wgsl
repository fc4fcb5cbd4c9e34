// Metropolis sweeps over an Ising graph. They match crates/spins/src/reference.rs bit for bit.
//
// A spin is a byte, 1 if it is down, so a word holds one site of four chains: a quad. Each quad
// has several workers, which share out the strips of a colour. An invocation is one worker of one
// quad. A sweep is some dispatches of `sweep`, then `reduce` and `keep_best`.
//
// The host declares WIDTH, PLACES, BOND_WORDS, and the places STRIPS and SITES in `graph`.

struct SpinsParams {
    seed: vec2u,
    // The sweep's first stream position.
    origin: vec2u,
    first_chain: u32,
    quads: u32,
    // The strips, sites or workers that this dispatch covers, and how many workers share them.
    start: u32,
    end: u32,
    stride: u32,
    // Whether this dispatch completes a sum over workers.
    completes: u32,
    snapshot: u32,
    padding: u32,
}

// As in crates/spins/src/acceptance.rs.
struct AcceptanceTable {
    max_half_delta: vec2u,
    ceiling: u32,
    shift: u32,
    multiplier: u32,
    unit_exponent: f32,
}

// A 64-bit integer for each chain of a quad.
struct Wide {
    low: vec4u,
    high: vec4u,
}

struct QuadTotals {
    energy: Wide,
    best: Wide,
    flips: Wide,
    ancestors: vec4u,
    table: AcceptanceTable,
    // 0xff in the byte of each chain whose last sweep reached a new best.
    improved: u32,
    padding: u32,
}

// What one worker has summed since the sums were last collected.
struct PartialSums {
    half_deltas: Wide,
    flips: vec4u,
    downs: vec4u,
    differing: vec4u,
}

@group(0) @binding(0) var<uniform> params: SpinsParams;
// The table of 2^(31 - x); each strip's first site; and three words for each site. Those are its
// first bond, and then its local field when all spins are up, or if WIDTH is 8 its downward weight
// and its field bound.
@group(0) @binding(1) var<storage, read> graph: array<u32>;
// Each bond's neighbour, then its coupling.
@group(0) @binding(2) var<storage, read> bonds: array<u32>;
// [site][quad]
@group(0) @binding(3) var<storage, read_write> spins: array<u32>;
@group(0) @binding(4) var<storage, read_write> bests: array<u32>;
@group(0) @binding(5) var<storage, read_write> totals: array<QuadTotals>;
@group(0) @binding(6) var<storage, read_write> partials: array<PartialSums>;
// The readings of a segment, or the spins while chains change places.
@group(0) @binding(7) var<storage, read_write> scratch: array<u32>;

const BYTE_PLACES = vec4u(0u, 8u, 16u, 24u);
// A draw whose middle is nearer than this to the estimated threshold takes the exact test.
const MARGIN = 1.25;

fn bytes(word: u32) -> vec4u {
    return (vec4u(word) >> BYTE_PLACES) & vec4u(0xffu);
}

fn word_of(parts: vec4u) -> u32 {
    let placed = parts << BYTE_PLACES;
    return placed.x | placed.y | placed.z | placed.w;
}

fn extended(low: vec4u) -> Wide {
    return Wide(low, bitcast<vec4u>(bitcast<vec4i>(low) >> vec4u(31u)));
}

fn plus(a: Wide, b: Wide) -> Wide {
    let low = a.low + b.low;
    return Wide(low, a.high + b.high + vec4u(low < a.low));
}

fn negated(a: Wide) -> Wide {
    return plus(Wide(~a.low, ~a.high), Wide(vec4u(1u), vec4u()));
}

fn chosen(otherwise: Wide, then: Wide, condition: vec4<bool>) -> Wide {
    return Wide(select(otherwise.low, then.low, condition), select(otherwise.high, then.high, condition));
}

fn is_negative(a: Wide) -> vec4<bool> {
    return a.high >= vec4u(0x80000000u);
}

fn first_bond(site: u32) -> u32 {
    return graph[SITES + 3u * site];
}

fn local_field(site: u32, quad: u32) -> Wide {
    let all_up = vec2u(graph[SITES + 3u * site + 1u], graph[SITES + 3u * site + 2u]);
    var packed = 0u;
    var lowered = Wide();
    let end = first_bond(site + 1u) * BOND_WORDS;
    for (var bond = first_bond(site) * BOND_WORDS; bond < end; bond += BOND_WORDS) {
        let downs = spins[bonds[bond] * params.quads + quad];
        let coupling = bonds[bond + 1u];
        if WIDTH == 8u {
            // Carries between the bytes cancel, since each ends within its range.
            packed += downs * coupling;
        } else if WIDTH <= 32u {
            lowered.low += bytes(downs) * coupling;
        } else {
            lowered = plus(lowered, Wide(bytes(downs) * coupling, bytes(downs) * bonds[bond + 2u]));
        }
    }
    if WIDTH == 8u {
        return extended(2u * bytes(all_up.x * 0x01010101u - packed) - all_up.y);
    } else if WIDTH <= 32u {
        return extended(all_up.x - 2u * lowered.low);
    }
    return plus(Wide(vec4u(all_up.x), vec4u(all_up.y)), negated(plus(lowered, lowered)));
}

// `half_delta` is zero or more.
fn threshold(table: AcceptanceTable, half_delta: vec2u) -> u32 {
    if half_delta.y > table.max_half_delta.y || (half_delta.y == table.max_half_delta.y && half_delta.x > table.max_half_delta.x) {
        return 0u;
    }
    // The shift is at least 1.
    var upper = half_delta.x << (table.shift & 31u);
    if table.shift < 32u {
        upper = (half_delta.y << table.shift) | (half_delta.x >> (32u - table.shift));
    }
    let exponent = multiply_high(upper, table.multiplier);
    let above = graph[(exponent >> 16u) & 1023u];
    let below = graph[((exponent >> 16u) & 1023u) + 1u];
    let power = above - multiply_high(above - below, exponent << 16u);
    return (multiply_high(table.ceiling, power) << 1u) >> (exponent >> PLACES);
}

fn flips_exactly(table: AcceptanceTable, half_delta: vec2u, upper: u32, chain: u32, site: u32) -> bool {
    let limit = threshold(table, half_delta);
    if upper != limit >> 16u {
        return upper < (limit >> 16u);
    }
    let position = later_step(params.origin, 2u * site + 1u);
    var stream = open_stream(params.seed, PURPOSE_MOVE, params.first_chain + chain, position);
    return (random_bits(&stream) >> 16u) < (limit & 0xffffu);
}

// Which chains of a quad flip. Floats decide only where their rounding cannot matter.
fn decide(table: AcceptanceTable, half_deltas: Wide, upper: vec4u, quad: u32, site: u32) -> vec4<bool> {
    let uphill = chosen(half_deltas, Wide(), is_negative(half_deltas));
    let exponent = (vec4f(uphill.high) * 4294967296.0 + vec4f(uphill.low)) * table.unit_exponent;
    let estimate = f32(table.ceiling) / 65536.0 * exp2(-min(exponent, vec4f(32.0)));
    let lead = estimate - (vec4f(upper) + 0.5);
    var flips = lead > vec4f(0.0);
    let doubt = abs(lead) < vec4f(MARGIN);
    if any(doubt) {
        flips = vec4<bool>(
            flips_exactly(table, vec2u(uphill.low.x, uphill.high.x), upper.x, 4u * quad, site),
            flips_exactly(table, vec2u(uphill.low.y, uphill.high.y), upper.y, 4u * quad + 1u, site),
            flips_exactly(table, vec2u(uphill.low.z, uphill.high.z), upper.z, 4u * quad + 2u, site),
            flips_exactly(table, vec2u(uphill.low.w, uphill.high.w), upper.w, 4u * quad + 3u, site),
        );
    }
    return flips;
}

// The first item of this invocation, which is past the end if it has none.
fn first_item(invocation: u32) -> u32 {
    let worker = invocation / params.quads;
    return select(params.end, params.start + worker, worker < params.stride);
}

@compute @workgroup_size(WORKGROUP)
fn sweep(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let quad = id.x % params.quads;
    let table = totals[quad].table;
    var total = Wide();
    var count = vec4u();
    for (var strip = first_item(id.x); strip < params.end; strip += params.stride) {
        var site = graph[STRIPS + strip];
        let end = graph[STRIPS + strip + 1u];
        let position = later_step(params.origin, 2u * site);
        var stream = open_stream(params.seed, PURPOSE_MOVE, params.first_chain / 4u + quad, position);
        for (; site < end; site++) {
            let field = local_field(site, quad);
            let own = spins[site * params.quads + quad];
            let half_deltas = chosen(negated(field), field, bytes(own) != vec4u());
            let high = bytes(random_bits(&stream));
            let upper = (high << vec4u(8u)) | bytes(random_bits(&stream));
            let flips = decide(table, half_deltas, upper, quad, site);
            spins[site * params.quads + quad] = own ^ word_of(vec4u(flips));
            total = plus(total, chosen(Wide(), half_deltas, flips));
            count += vec4u(flips);
        }
    }
    if any(count != vec4u()) {
        partials[id.x].half_deltas = plus(partials[id.x].half_deltas, total);
        partials[id.x].flips += count;
    }
    record_completion(id.x);
}

// Adds the workers' partial sums of a sweep to the totals.
@compute @workgroup_size(WORKGROUP)
fn reduce(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    if id.x < params.quads {
        var quad_totals = totals[id.x];
        for (var worker = params.start; worker < params.end; worker++) {
            let partial_sums = partials[worker * params.quads + id.x];
            quad_totals.energy = plus(quad_totals.energy, plus(partial_sums.half_deltas, partial_sums.half_deltas));
            quad_totals.flips = plus(quad_totals.flips, Wide(partial_sums.flips, vec4u()));
            partials[worker * params.quads + id.x] = PartialSums();
        }
        if params.completes != 0u {
            let improved = is_negative(plus(quad_totals.energy, negated(quad_totals.best)));
            quad_totals.best = chosen(quad_totals.best, quad_totals.energy, improved);
            quad_totals.improved = word_of(vec4u(improved)) * 0xffu;
        }
        totals[id.x] = quad_totals;
    }
    record_completion(id.x);
}

// Copies the spins of the chains that have just improved.
@compute @workgroup_size(WORKGROUP)
fn keep_best(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let quad = id.x % params.quads;
    let improved = totals[quad].improved;
    for (var site = first_item(id.x); improved != 0u && site < params.end; site += params.stride) {
        let place = site * params.quads + quad;
        bests[place] = (bests[place] & ~improved) | (spins[place] & improved);
    }
    record_completion(id.x);
}

// A snapshot is `count`, then `record`.
@compute @workgroup_size(WORKGROUP)
fn count(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    var downs = vec4u();
    var differing = vec4u();
    for (var site = first_item(id.x); site < params.end; site += params.stride) {
        let own = bytes(spins[site * params.quads + id.x % params.quads]);
        downs += own;
        differing += own ^ own.yxwz;
    }
    partials[id.x].downs += downs;
    partials[id.x].differing += differing;
    record_completion(id.x);
}

fn write_reading(chain: u32, reading: vec4u) {
    let place = 4u * (params.snapshot * 4u * params.quads + chain);
    scratch[place] = reading.x;
    scratch[place + 1u] = reading.y;
    scratch[place + 2u] = reading.z;
    scratch[place + 3u] = reading.w;
}

// Gathers the other workers' counts into the first one's, and writes them out.
@compute @workgroup_size(WORKGROUP)
fn record(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    if id.x < params.quads {
        var sum = partials[id.x];
        for (var worker = max(params.start, 1u); worker < params.end; worker++) {
            sum.downs += partials[worker * params.quads + id.x].downs;
            sum.differing += partials[worker * params.quads + id.x].differing;
            partials[worker * params.quads + id.x] = PartialSums();
        }
        if params.completes != 0u {
            let energy = totals[id.x].energy;
            write_reading(4u * id.x, vec4u(energy.low.x, energy.high.x, sum.downs.x, sum.differing.x));
            write_reading(4u * id.x + 1u, vec4u(energy.low.y, energy.high.y, sum.downs.y, sum.differing.y));
            write_reading(4u * id.x + 2u, vec4u(energy.low.z, energy.high.z, sum.downs.z, sum.differing.z));
            write_reading(4u * id.x + 3u, vec4u(energy.low.w, energy.high.w, sum.downs.w, sum.differing.w));
            sum = PartialSums();
        }
        partials[id.x] = sum;
    }
    record_completion(id.x);
}

// Chains change places by `gather`, then `store_gathered`.
@compute @workgroup_size(WORKGROUP)
fn gather(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let quad = id.x % params.quads;
    let ancestors = totals[quad].ancestors;
    for (var site = first_item(id.x); site < params.end; site += params.stride) {
        let places = site * params.quads + ancestors / 4u;
        let words = vec4u(spins[places.x], spins[places.y], spins[places.z], spins[places.w]);
        scratch[site * params.quads + quad] = word_of((words >> (ancestors % 4u * 8u)) & vec4u(1u));
    }
    record_completion(id.x);
}

@compute @workgroup_size(WORKGROUP)
fn store_gathered(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    for (var site = first_item(id.x); site < params.end; site += params.stride) {
        let place = site * params.quads + id.x % params.quads;
        spins[place] = scratch[place];
    }
    record_completion(id.x);
}
