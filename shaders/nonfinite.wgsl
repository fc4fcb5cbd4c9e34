// Tests for NaN and infinity, by their bits. A compiler may assume that neither occurs, and so
// fold `x == x` or `abs(x) < inf`. Generated densities use these, and the device check tries them.

fn is_nan(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u;
}

// An integer that sorts as x does, and is 0x7f800000 at infinity. x must not be NaN.
fn rank_of(x: f32) -> i32 {
    let size = bitcast<i32>(x) & 0x7fffffff;
    return select(size, -size, bitcast<i32>(x) < 0);
}

fn exactly_less(x: f32, y: f32) -> bool {
    return !is_nan(x) && !is_nan(y) && rank_of(x) < rank_of(y);
}

fn exactly_less_or_equal(x: f32, y: f32) -> bool {
    return !is_nan(x) && !is_nan(y) && rank_of(x) <= rank_of(y);
}

fn exactly_equal(x: f32, y: f32) -> bool {
    return !is_nan(x) && rank_of(x) == rank_of(y);
}

// x * y, but zero if either is zero. The mask keeps a compiler from folding this to the product.
fn mul_or_zero(x: f32, y: f32) -> f32 {
    let has_zero = min(bitcast<u32>(x) << 1u, bitcast<u32>(y) << 1u) < 0x01000000u;
    return bitcast<f32>(bitcast<u32>(x * y) & select(0xffffffffu, 0u, has_zero));
}
