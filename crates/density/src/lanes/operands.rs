//! Finds the lines and numbers that an instruction runs over.

use super::instruction::*;
use fearless_simd::{Simd, prelude::*};
use manychain_base::simd::{Line, Real, Vector};
use std::cell::Cell;
use std::marker::PhantomData;

/// Evenly spaced elements of a slice. Their range is checked once, when it is made.
pub(super) struct Series<'a, X> {
    first: *const X,
    step: isize,
    count: usize,
    slice: PhantomData<&'a [X]>,
}

/// Cells, because a result may go to a row that is also an operand.
pub(super) type Lines<'a> = Series<'a, Cell<Line>>;

impl<'a, X> Series<'a, X> {
    #[inline(always)]
    fn new(slice: &'a [X], first: usize, step: isize, count: usize) -> Self {
        let last = step
            .checked_mul(count as isize - 1)
            .and_then(|span| first.checked_add_signed(span));
        assert!(first < slice.len() && last.is_some_and(|last| last < slice.len()));
        Series {
            first: slice.as_ptr().wrapping_add(first),
            step,
            count,
            slice: PhantomData,
        }
    }

    #[inline(always)]
    pub fn at(&self, nth: usize) -> &'a X {
        assert!(nth < self.count);
        // SAFETY: the first and the last element lie in the slice, and this is between them.
        unsafe {
            &*self
                .first
                .wrapping_offset(self.step.wrapping_mul(nth as isize))
        }
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn stands_still(&self) -> bool {
        self.step == 0
    }
}

/// What an instruction sees: all chains in one trip, or if `STRIPED` one line of them in a strip.
pub(super) struct View<'a, T, S, const STRIPED: bool> {
    pub simd: S,
    pub memory: Memory<'a, T>,
    /// The first trip, the line of chains, and how many lines an instruction runs over.
    pub trip: i32,
    pub column: usize,
    pub count: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Memory<'a, T> {
    /// Lines in a row.
    pub width: usize,
    pub reals: &'a [T],
    pub wholes: &'a [i32],
    pub lines: &'a [Cell<Line>],
    pub tiles: &'a [Cell<Line>],
    pub counters: &'a [Cell<i32>],
}

/// A scalar for each line.
pub(super) struct Scalars<'a, T: Real, S: Simd, const STRIPED: bool> {
    simd: S,
    series: Series<'a, T>,
    first: T,
}

impl<T: Real, S: Simd, const STRIPED: bool> Scalars<'_, T, S, STRIPED> {
    #[inline(always)]
    pub fn at(&self, nth: usize) -> Vector<T, S> {
        Vector::<T, S>::splat(
            self.simd,
            if STRIPED {
                *self.series.at(nth)
            } else {
                self.first
            },
        )
    }
}

/// A line for each trip, by an index.
pub(super) struct Picks<'a> {
    lines: &'a [Cell<Line>],
    start: isize,
    weight: isize,
    indices: Series<'a, i32>,
}

impl<'a> Picks<'a> {
    #[inline(always)]
    pub fn at(&self, nth: usize) -> &'a Cell<Line> {
        let shift = self.weight.wrapping_mul(*self.indices.at(nth) as isize);
        &self.lines[self.start.wrapping_add(shift) as usize]
    }
}

impl<'a, T: Real, S: Simd, const STRIPED: bool> View<'a, T, S, STRIPED> {
    #[inline(always)]
    pub fn counter(&self, counter: Counter) -> &'a Cell<i32> {
        &self.memory.counters[counter as usize]
    }

    #[inline(always)]
    pub fn offset(&self, offset: Offset) -> i32 {
        let outer = offset
            .stride
            .wrapping_mul(self.counter(offset.counter).get());
        let along = if STRIPED {
            offset.step.wrapping_mul(self.trip)
        } else {
            0
        };
        offset.base.wrapping_add(outer).wrapping_add(along)
    }

    #[inline(always)]
    pub fn lines(&self, row: Row) -> Lines<'a> {
        let Memory {
            width,
            lines,
            tiles,
            ..
        } = self.memory;
        if STRIPED && row.is_tile {
            return Series::new(tiles, row.base as usize * STRIP, 1, self.count);
        }
        let first = (self.offset(row) as usize)
            .wrapping_mul(width)
            .wrapping_add(self.column);
        let step = if STRIPED {
            (row.step as isize).wrapping_mul(width as isize)
        } else {
            1
        };
        Series::new(lines, first, step, self.count)
    }

    #[inline(always)]
    fn entries<X>(&self, table: &'a [X], offset: Offset) -> Series<'a, X> {
        let step = if STRIPED { offset.step as isize } else { 0 };
        Series::new(table, self.offset(offset) as usize, step, self.count)
    }

    #[inline(always)]
    pub fn scalars(&self, scalar: Scalar) -> Scalars<'a, T, S, STRIPED> {
        let series = self.numbers(scalar);
        Scalars {
            simd: self.simd,
            first: *series.at(0),
            series,
        }
    }

    #[inline(always)]
    pub fn numbers(&self, scalar: Scalar) -> Series<'a, T> {
        self.entries(self.memory.reals, scalar)
    }

    #[inline(always)]
    pub fn picks(&self, picked: Picked) -> Picks<'a> {
        let width = self.memory.width as isize;
        Picks {
            lines: self.memory.lines,
            start: self.offset(picked.start) as isize * width + self.column as isize,
            weight: picked.weight as isize * width,
            indices: self.entries(self.memory.wholes, picked.index),
        }
    }
}
