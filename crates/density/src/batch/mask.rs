//! Masks of active chains, and maps over the lanes of a batch.

/// A bit for each chain.
pub type Mask = u32;

#[inline(always)]
pub fn has(mask: Mask, lane: usize) -> bool {
    mask >> lane & 1 == 1
}

/// The lanes of a mask, from the first.
#[inline(always)]
pub fn lanes_of(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[inline(always)]
pub fn each<const N: usize>(mut number: impl FnMut(usize) -> f64) -> [f64; N] {
    let mut numbers = [0.0; N];
    for (lane, to) in numbers.iter_mut().enumerate() {
        *to = number(lane);
    }
    numbers
}

/// As [`each`], but zero in inactive lanes. It is for costly functions.
#[inline(always)]
pub fn each_active<const N: usize>(active: Mask, mut number: impl FnMut(usize) -> f64) -> [f64; N] {
    let mut numbers = [0.0; N];
    for lane in lanes_of(active) {
        numbers[lane] = number(lane);
    }
    numbers
}
