// Leapfrog steps of bead-spring polymers, as in crates/loops/src/polymer/lanes.rs, with one
// invocation for each tile of four beads. A step is three dispatches (kick_drift, find_positions,
// find_forces), so that a tile reads only what earlier dispatches wrote. polymer/device.rs declares
// the names in capitals.

struct KickDrift {
    // The structures that this dispatch works on.
    first: u32,
    count: u32,
    // As multiples of the step size.
    kick: f32,
    drift: f32,
}

struct Bead {
    // The other leg of its loop, or else the bead itself.
    partner: u32,
    state: u32,
    affinity: f32,
}

struct Tile {
    // The sum of its bonds.
    span: vec3f,
    centre: vec3f,
    radius: f32,
    // The sum of the forces on its beads.
    force: vec3f,
    energy: f32,
}

@group(0) @binding(0) var<uniform> params: KickDrift;
// These five are [structure][bead].
@group(0) @binding(1) var<storage, read> beads: array<Bead>;
@group(0) @binding(2) var<storage, read_write> bonds: array<vec3f>;
@group(0) @binding(3) var<storage, read_write> momenta: array<vec3f>;
@group(0) @binding(4) var<storage, read_write> positions: array<vec3f>;
// The force on each bond, without the part due to the beads of later tiles.
@group(0) @binding(5) var<storage, read_write> forces: array<vec3f>;
// [structure][tile]
@group(0) @binding(6) var<storage, read_write> tiles: array<Tile>;
@group(0) @binding(7) var<storage, read> step_sizes: array<f32>;

fn is_due(tile: u32) -> bool {
    return tile / TILES - params.first < params.count;
}

fn kick_drift_tile(tile: u32) {
    let structure = tile / TILES;
    let size = step_sizes[structure];
    var later = vec3f();
    for (var other = tile + 1u; other < (structure + 1u) * TILES; other++) {
        later += tiles[other].force;
    }
    let first = 4u * (tile % TILES);
    var span = vec3f();
    for (var bead = max(first, 1u); bead < min(first + 4u, BEADS); bead++) {
        let at = structure * BEADS + bead;
        // A trajectory starts with kick = drift = 0 to sum the spans, while `forces` is still
        // stale.
        if params.kick > 0.0 { momenta[at] += params.kick * size * (forces[at] + later); }
        if params.drift > 0.0 { bonds[at] += params.drift * size * momenta[at]; }
        span += bonds[at];
    }
    tiles[tile].span = span;
}

fn tile_positions(tile: u32) {
    let start = tile / TILES * BEADS;
    var position = vec3f();
    for (var other = tile - tile % TILES; other < tile; other++) {
        position += tiles[other].span;
    }
    let first = start + 4u * (tile % TILES);
    let centre = position + 0.5 * (bonds[first] + tiles[tile].span);
    var radius = 0.0;
    for (var at = first; at < min(first + 4u, start + BEADS); at++) {
        position += bonds[at];
        positions[at] = position;
        radius = max(radius, distance(position, centre));
    }
    tiles[tile].centre = centre;
    tiles[tile].radius = radius;
}

// The forces of all other beads on each of a tile's beads, with half of each pair's energy in w.
fn pairs(tile: u32) -> mat4x4f {
    let start = tile / TILES * BEADS;
    let own = start + min(4u * (tile % TILES) + vec4u(0u, 1u, 2u, 3u), vec4u(BEADS - 1u));
    let places = transpose(mat4x3f(positions[own.x], positions[own.y], positions[own.z], positions[own.w]));
    let states = vec4u(beads[own.x].state, beads[own.y].state, beads[own.z].state, beads[own.w].state);
    let centre = tiles[tile].centre;
    let reach = tiles[tile].radius + REACH;
    var sums = mat4x4f();
    for (var nth = 0u; nth < select(0u, TILES, REACH > 0.0); nth++) {
        let near = tile - tile % TILES + nth;
        if distance(centre, tiles[near].centre) > reach + tiles[near].radius { continue; }
        for (var other = start + 4u * nth; other < start + min(4u * nth + 4u, BEADS); other++) {
            let place = positions[other];
            let apart = mat3x4f(places[0] - place.x, places[1] - place.y, places[2] - place.z);
            let square = max(apart[0] * apart[0] + apart[1] * apart[1] + apart[2] * apart[2], vec4f(1e-12));
            let is_other = own != vec4u(other);
            let gap = sqrt(square);
            let repels = vec4f(is_other & (gap < vec4f(REPULSION_RANGE))) * REPULSION;
            let ratio = 2.0 / (gap + 1.0);
            let cube = ratio * ratio * ratio;
            var slope = repels * 3.0 * cube * cube * ratio / gap;
            var energy = repels * (cube * cube - REPULSION_SHIFT);
            if ATTRACTION > 0.0 {
                let alike = is_other & (states == vec4u(beads[other].state));
                let depth = vec4f(alike & (gap < vec4f(ATTRACTION_RANGE * WIDTH))) * ATTRACTION * beads[other].affinity;
                let bell = exp(square * (-0.5 / (WIDTH * WIDTH)));
                slope -= depth * bell / (WIDTH * WIDTH);
                energy -= depth * (bell - ATTRACTION_SHIFT);
            }
            sums += mat4x4f(apart[0] * slope, apart[1] * slope, apart[2] * slope, 0.5 * energy);
        }
    }
    return transpose(sums);
}

// The force of a bead's loop on it, with half of the loop's energy.
fn spring(start: u32, bead: u32) -> vec4f {
    let partner = beads[start + bead].partner;
    if partner == bead { return vec4f(); }
    let apart = positions[start + partner] - positions[start + bead];
    let stretch = length(apart) - 1.0;
    return SPRING * stretch * vec4f(normalize(apart), 0.25 * stretch);
}

fn tangent(start: u32, bead: u32) -> vec3f {
    if bead == 0u || bead == BEADS { return vec3f(); }
    return normalize(bonds[start + bead]);
}

// The force of stretching and bending on a bead's bond, with the bond's share of their energy.
fn backbone(start: u32, bead: u32) -> vec4f {
    if bead == 0u { return vec4f(); }
    let size = length(bonds[start + bead]);
    let along = tangent(start, bead);
    let beside = tangent(start, bead - 1u) + tangent(start, bead + 1u);
    let straightness = dot(along, beside);
    let force = BENDING / size * (beside - straightness * along) - BOND * (size - 1.0) * along;
    return vec4f(force, 0.5 * (BOND * (size - 1.0) * (size - 1.0) - BENDING * straightness));
}

fn tile_forces(tile: u32) {
    let start = tile / TILES * BEADS;
    let first = 4u * (tile % TILES);
    var paired = pairs(tile);
    var carried = vec4f();
    var energy = 0.0;
    // Changing a bond moves every later bead, so its force is the sum of theirs.
    for (var left = min(4u, BEADS - first); left > 0u; left--) {
        let bead = first + left - 1u;
        carried += paired[left - 1u] + spring(start, bead);
        let own = backbone(start, bead);
        forces[start + bead] = carried.xyz + own.xyz;
        energy += own.w;
    }
    tiles[tile].force = carried.xyz;
    tiles[tile].energy = energy + carried.w;
}

@compute @workgroup_size(WORKGROUP)
fn kick_drift(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    if is_due(id.x) { kick_drift_tile(id.x); }
    record_completion(id.x);
}

@compute @workgroup_size(WORKGROUP)
fn find_positions(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    if is_due(id.x) { tile_positions(id.x); }
    record_completion(id.x);
}

@compute @workgroup_size(WORKGROUP)
fn find_forces(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= job.chains { return; }
    if is_due(id.x) { tile_forces(id.x); }
    record_completion(id.x);
}
