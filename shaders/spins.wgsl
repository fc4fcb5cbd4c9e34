// Metropolis sweeps over an Ising graph: the twin of src/spins/reference.rs.
//
// A spin is a byte, 1 if it is down, so a word holds one site of four chains: a quad. Each quad
// has several workers, which share out the strips of a colour. An invocation is one worker of one
// quad. A sweep is some dispatches of `sweep`, then `settle` and `keep`.
//
// The host declares WIDTH, PLACES, BOND_WORDS, and the places STRIPS and SITES in `graph`.

struct Slice {
    seed: vec2u,
    // The sweep's first stream position.
    origin: vec2u,
    first_chain: u32,
    quads: u32,
    // The strips, sites or workers that this dispatch covers, and the workers that share them.
    start: u32,
    end: u32,
    sharers: u32,
    // Whether this dispatch completes a sum over workers.
    completes: u32,
    snapshot: u32,
    padding: u32,
}

// As in src/spins/chance.rs.
struct Tariff {
    steepest: vec2u,
    ceiling: u32,
    shift: u32,
    multiplier: u32,
    rough_price: f32,
}

// A 64-bit integer for each chain of a quad.
struct Wide {
    low: vec4u,
    high: vec4u,
}

struct Account {
    energy: Wide,
    best: Wide,
    flips: Wide,
    ancestors: vec4u,
    tariff: Tariff,
    // 0xff in the byte of each chain whose last sweep reached a new best.
    improved: u32,
    padding: u32,
}

// What one worker has summed since the sums were last collected.
struct Share {
    rises: Wide,
    flips: vec4u,
    downs: vec4u,
    differing: vec4u,
}

@group(0) @binding(0) var<uniform> slice: Slice;
// The table of 2^(31 - x); each strip's first site; and three words for each site: its first
// bond, then its local field when all spins are up, or for bytes its downward weight and reach.
@group(0) @binding(1) var<storage, read> graph: array<u32>;
// Each bond's neighbour, then its coupling.
@group(0) @binding(2) var<storage, read> bonds: array<u32>;
// [site][quad]
@group(0) @binding(3) var<storage, read_write> spins: array<u32>;
@group(0) @binding(4) var<storage, read_write> bests: array<u32>;
@group(0) @binding(5) var<storage, read_write> accounts: array<Account>;
@group(0) @binding(6) var<storage, read_write> shares: array<Share>;
// The readings of a segment, or the spins while chains change places.
@group(0) @binding(7) var<storage, read_write> scratch: array<u32>;

const BYTE_PLACES = vec4u(0u, 8u, 16u, 24u);
// A draw whose middle is nearer than this to the estimate of its chance is in doubt.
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
    let upright = vec2u(graph[SITES + 3u * site + 1u], graph[SITES + 3u * site + 2u]);
    var packed = 0u;
    var lowered = Wide();
    let end = first_bond(site + 1u) * BOND_WORDS;
    for (var bond = first_bond(site) * BOND_WORDS; bond < end; bond += BOND_WORDS) {
        let downs = spins[bonds[bond] * slice.quads + quad];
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
        return extended(2u * bytes(upright.x * 0x01010101u - packed) - upright.y);
    } else if WIDTH <= 32u {
        return extended(upright.x - 2u * lowered.low);
    }
    return plus(Wide(vec4u(upright.x), vec4u(upright.y)), negated(plus(lowered, lowered)));
}

// `rise` is zero or more.
fn chance(tariff: Tariff, rise: vec2u) -> u32 {
    if rise.y > tariff.steepest.y || (rise.y == tariff.steepest.y && rise.x > tariff.steepest.x) {
        return 0u;
    }
    // The shift is at least 1.
    var upper = rise.x << (tariff.shift & 31u);
    if tariff.shift < 32u {
        upper = (rise.y << tariff.shift) | (rise.x >> (32u - tariff.shift));
    }
    let price = multiply_high(upper, tariff.multiplier);
    let above = graph[(price >> 16u) & 1023u];
    let below = graph[((price >> 16u) & 1023u) + 1u];
    let power = above - multiply_high(above - below, price << 16u);
    return (multiply_high(tariff.ceiling, power) << 1u) >> (price >> PLACES);
}

fn flips_exactly(tariff: Tariff, rise: vec2u, upper: u32, chain: u32, site: u32) -> bool {
    let limit = chance(tariff, rise);
    if upper != limit >> 16u {
        return upper < (limit >> 16u);
    }
    let position = later_step(slice.origin, 2u * site + 1u);
    var stream = open_stream(slice.seed, PURPOSE_MOVE, slice.first_chain + chain, position);
    return (random_bits(&stream) >> 16u) < (limit & 0xffffu);
}

// Which chains of a quad flip. Floats decide only where their rounding cannot matter.
fn decide(tariff: Tariff, rises: Wide, upper: vec4u, quad: u32, site: u32) -> vec4<bool> {
    let uphill = chosen(rises, Wide(), is_negative(rises));
    let price = (vec4f(uphill.high) * 4294967296.0 + vec4f(uphill.low)) * tariff.rough_price;
    let estimate = f32(tariff.ceiling) / 65536.0 * exp2(-min(price, vec4f(32.0)));
    let lead = estimate - (vec4f(upper) + 0.5);
    var flips = lead > vec4f(0.0);
    let doubt = abs(lead) < vec4f(MARGIN);
    if any(doubt) {
        flips = vec4<bool>(
            flips_exactly(tariff, vec2u(uphill.low.x, uphill.high.x), upper.x, 4u * quad, site),
            flips_exactly(tariff, vec2u(uphill.low.y, uphill.high.y), upper.y, 4u * quad + 1u, site),
            flips_exactly(tariff, vec2u(uphill.low.z, uphill.high.z), upper.z, 4u * quad + 2u, site),
            flips_exactly(tariff, vec2u(uphill.low.w, uphill.high.w), upper.w, 4u * quad + 3u, site),
        );
    }
    return flips;
}

// The first item of this invocation, which is past the end if it has none.
fn first_item(invocation: u32) -> u32 {
    let worker = invocation / slice.quads;
    return select(slice.end, slice.start + worker, worker < slice.sharers);
}

@compute @workgroup_size(WORKGROUP)
fn sweep(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let quad = id.x % slice.quads;
    let tariff = accounts[quad].tariff;
    var total = Wide();
    var count = vec4u();
    for (var strip = first_item(id.x); strip < slice.end; strip += slice.sharers) {
        var site = graph[STRIPS + strip];
        let end = graph[STRIPS + strip + 1u];
        let position = later_step(slice.origin, 2u * site);
        var stream = open_stream(slice.seed, PURPOSE_MOVE, slice.first_chain / 4u + quad, position);
        for (; site < end; site++) {
            let field = local_field(site, quad);
            let own = spins[site * slice.quads + quad];
            let rises = chosen(negated(field), field, bytes(own) != vec4u());
            let high = bytes(random_bits(&stream));
            let upper = (high << vec4u(8u)) | bytes(random_bits(&stream));
            let flips = decide(tariff, rises, upper, quad, site);
            spins[site * slice.quads + quad] = own ^ word_of(vec4u(flips));
            total = plus(total, chosen(Wide(), rises, flips));
            count += vec4u(flips);
        }
    }
    if any(count != vec4u()) {
        shares[id.x].rises = plus(shares[id.x].rises, total);
        shares[id.x].flips += count;
    }
    prove(id.x);
}

// Enters the workers' sums of a sweep in the accounts.
@compute @workgroup_size(WORKGROUP)
fn settle(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    if id.x < slice.quads {
        var account = accounts[id.x];
        for (var worker = slice.start; worker < slice.end; worker++) {
            let share = shares[worker * slice.quads + id.x];
            account.energy = plus(account.energy, plus(share.rises, share.rises));
            account.flips = plus(account.flips, Wide(share.flips, vec4u()));
            shares[worker * slice.quads + id.x] = Share();
        }
        if slice.completes != 0u {
            let improved = is_negative(plus(account.energy, negated(account.best)));
            account.best = chosen(account.best, account.energy, improved);
            account.improved = word_of(vec4u(improved)) * 0xffu;
        }
        accounts[id.x] = account;
    }
    prove(id.x);
}

// Copies the spins of the chains that have just improved.
@compute @workgroup_size(WORKGROUP)
fn keep(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let quad = id.x % slice.quads;
    let improved = accounts[quad].improved;
    for (var site = first_item(id.x); improved != 0u && site < slice.end; site += slice.sharers) {
        let place = site * slice.quads + quad;
        bests[place] = (bests[place] & ~improved) | (spins[place] & improved);
    }
    prove(id.x);
}

// A snapshot is `count`, then `record`.
@compute @workgroup_size(WORKGROUP)
fn count(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    var downs = vec4u();
    var differing = vec4u();
    for (var site = first_item(id.x); site < slice.end; site += slice.sharers) {
        let own = bytes(spins[site * slice.quads + id.x % slice.quads]);
        downs += own;
        differing += own ^ own.yxwz;
    }
    shares[id.x].downs += downs;
    shares[id.x].differing += differing;
    prove(id.x);
}

fn write_reading(chain: u32, reading: vec4u) {
    let place = 4u * (slice.snapshot * 4u * slice.quads + chain);
    scratch[place] = reading.x;
    scratch[place + 1u] = reading.y;
    scratch[place + 2u] = reading.z;
    scratch[place + 3u] = reading.w;
}

// Gathers the other workers' counts into the first one's, and writes them out.
@compute @workgroup_size(WORKGROUP)
fn record(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    if id.x < slice.quads {
        var sum = shares[id.x];
        for (var worker = max(slice.start, 1u); worker < slice.end; worker++) {
            sum.downs += shares[worker * slice.quads + id.x].downs;
            sum.differing += shares[worker * slice.quads + id.x].differing;
            shares[worker * slice.quads + id.x] = Share();
        }
        if slice.completes != 0u {
            let energy = accounts[id.x].energy;
            write_reading(4u * id.x, vec4u(energy.low.x, energy.high.x, sum.downs.x, sum.differing.x));
            write_reading(4u * id.x + 1u, vec4u(energy.low.y, energy.high.y, sum.downs.y, sum.differing.y));
            write_reading(4u * id.x + 2u, vec4u(energy.low.z, energy.high.z, sum.downs.z, sum.differing.z));
            write_reading(4u * id.x + 3u, vec4u(energy.low.w, energy.high.w, sum.downs.w, sum.differing.w));
            sum = Share();
        }
        shares[id.x] = sum;
    }
    prove(id.x);
}

// Chains change places by `gather`, then `adopt`.
@compute @workgroup_size(WORKGROUP)
fn gather(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    let quad = id.x % slice.quads;
    let ancestors = accounts[quad].ancestors;
    for (var site = first_item(id.x); site < slice.end; site += slice.sharers) {
        let places = site * slice.quads + ancestors / 4u;
        let words = vec4u(spins[places.x], spins[places.y], spins[places.z], spins[places.w]);
        scratch[site * slice.quads + quad] = word_of((words >> (ancestors % 4u * 8u)) & vec4u(1u));
    }
    prove(id.x);
}

@compute @workgroup_size(WORKGROUP)
fn adopt(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    for (var site = first_item(id.x); site < slice.end; site += slice.sharers) {
        let place = site * slice.quads + id.x % slice.quads;
        spins[place] = scratch[place];
    }
    prove(id.x);
}
