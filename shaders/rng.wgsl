// Random streams: the twin of crates/base/src/rng.rs. Threefry-4x32-20 (Salmon et al. 2011) seeds
// one xoshiro128++ generator (Blackman and Vigna 2021) for each chain and step. Nothing here loops,
// so nothing counts against a driver's loop cap.

const PURPOSE_START = 0u;
const PURPOSE_MOVE = 1u;
const PURPOSE_SHARED = 2u;
const PURPOSE_TREE = 5u;

fn rotated(word: u32, left: u32) -> u32 {
    return (word << left) | (word >> (32u - left));
}

fn threefry_round(x: vec4u, first_turn: u32, second_turn: u32) -> vec4u {
    let a = x.x + x.y;
    let c = x.z + x.w;
    return vec4u(a, rotated(x.w, second_turn) ^ c, c, rotated(x.y, first_turn) ^ a);
}

fn threefry_early_rounds(x: vec4u) -> vec4u {
    let halfway = threefry_round(threefry_round(x, 10u, 26u), 11u, 21u);
    return threefry_round(threefry_round(halfway, 13u, 27u), 23u, 5u);
}

fn threefry_late_rounds(x: vec4u) -> vec4u {
    let halfway = threefry_round(threefry_round(x, 6u, 20u), 17u, 11u);
    return threefry_round(threefry_round(halfway, 25u, 10u), 18u, 20u);
}

fn threefry(key: vec4u, counter: vec4u) -> vec4u {
    let parity = 0x1bd11bdau ^ key.x ^ key.y ^ key.z ^ key.w;
    var x = counter + key;
    x = threefry_early_rounds(x) + vec4u(key.y, key.z, key.w, parity + 1u);
    x = threefry_late_rounds(x) + vec4u(key.z, key.w, parity, key.x + 2u);
    x = threefry_early_rounds(x) + vec4u(key.w, parity, key.x, key.y + 3u);
    x = threefry_late_rounds(x) + vec4u(parity, key.x, key.y, key.z + 4u);
    return threefry_early_rounds(x) + vec4u(key.x, key.y, key.z, key.w + 5u);
}

// `chain` is the global index. `seed` and `step` are (low word, high word).
fn open_stream(seed: vec2u, purpose: u32, chain: u32, step: vec2u) -> vec4u {
    return threefry(vec4u(seed, 0u, 0u), vec4u(chain, step, purpose));
}

// The step that comes `ahead` steps after `step`.
fn later_step(step: vec2u, ahead: u32) -> vec2u {
    let low = step.x + ahead;
    return vec2u(low, step.y + u32(low < ahead));
}

fn random_bits(stream: ptr<function, vec4u>) -> u32 {
    let s = *stream;
    let c = s.z ^ s.x;
    let d = s.w ^ s.y;
    *stream = vec4u(s.x ^ d, s.y ^ c, c ^ (s.y << 9u), rotated(d, 11u));
    return rotated(s.x + s.w, 7u) + s.x;
}
