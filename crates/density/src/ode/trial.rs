//! The step that is being tried in each lane.

/// Fills the slopes, given the time and the state. It returns a bit for each lane that it rejects.
pub(crate) type Function<'a, const N: usize> =
    dyn FnMut(&[f64; N], &[[f64; N]], &mut [[f64; N]]) -> u32 + 'a;

/// What a method needs to try a step, and what it finds.
pub(super) struct Trial<'a, 'f, const N: usize> {
    pub function: &'a mut Function<'f, N>,
    /// The lanes that the function has rejected.
    pub rejected: u32,
    pub size: usize,
    pub now: [f64; N],
    pub step: [f64; N],
    pub state: &'a mut [[f64; N]],
    pub slope: &'a mut [[f64; N]],
    pub next_state: &'a mut [[f64; N]],
    pub next_slope: &'a mut [[f64; N]],
    /// Of the state alone.
    pub error: &'a mut [[f64; N]],
}

/// Sizes `numbers` for so many rows that start at a cache line. A vector that spans two lines takes
/// twice as long to load.
pub(super) fn aligned_rows<const N: usize>(numbers: &mut Vec<f64>, rows: usize) -> &mut [[f64; N]] {
    numbers.resize(rows * N + 7, 0.0);
    let first = numbers.as_ptr().align_offset(64).min(7);
    numbers[first..][..rows * N].as_chunks_mut().0
}

/// Calls `work` for so many rows. The barrier keeps the compiler's vectors along the lanes. It would
/// otherwise lay them across the rows, and gather every operand.
#[inline(always)]
pub(crate) fn each_row(rows: usize, mut work: impl FnMut(usize)) {
    for row in 0..rows {
        work(row);
        std::hint::black_box(());
    }
}

#[inline(always)]
pub(super) fn each<const N: usize>(mut number: impl FnMut(usize) -> f64) -> [f64; N] {
    let mut numbers = [0.0; N];
    for (lane, to) in numbers.iter_mut().enumerate() {
        *to = number(lane);
    }
    numbers
}

impl<const N: usize> Trial<'_, '_, N> {
    /// The slopes at this share of the step. A rejection counts only at a finite state, since any
    /// other just shows that the step is too long.
    #[inline(always)]
    pub fn evaluate(&mut self, share: f64, state: &[[f64; N]], slope: &mut [[f64; N]]) {
        let time = each(|lane| self.now[lane] + share * self.step[lane]);
        let mut failed = (self.function)(&time, state, slope);
        while failed != 0 {
            let lane = failed.trailing_zeros() as usize;
            failed &= failed - 1;
            self.rejected |= u32::from(state.iter().all(|row| row[lane].is_finite())) << lane;
            slope.iter_mut().for_each(|row| row[lane] = f64::NAN);
        }
    }

    /// The scaled error, summed over the state so that a NaN in any element propagates.
    #[inline(always)]
    pub fn relative_error(&self, relative: &[f64; N], absolute: &[f64; N]) -> [f64; N] {
        let mut sum = [0.0; N];
        each_row(
            self.size,
            #[inline(always)]
            |row| {
                let (error, old, new) = (&self.error[row], &self.state[row], &self.next_state[row]);
                sum = each(|lane| {
                    let scale = old[lane].abs().max(new[lane].abs());
                    sum[lane] + error[lane].abs() / (absolute[lane] + relative[lane] * scale)
                });
            },
        );
        sum
    }

    /// Moves the lanes that are not zero in `passes` to the end of the step. It selects by bits,
    /// since the compiler turns a choice between two loads into a gather.
    #[inline(always)]
    pub fn accept(&mut self, passes: &[f64; N]) {
        let masks: [f64; N] =
            each(|lane| f64::from_bits(u64::MAX * u64::from(passes[lane] != 0.0)));
        for (rows, next) in [
            (&mut *self.state, &*self.next_state),
            (&mut *self.slope, &*self.next_slope),
        ] {
            each_row(
                rows.len(),
                #[inline(always)]
                |row| {
                    let (old, new) = (&rows[row], &next[row]);
                    rows[row] = each(|lane| {
                        let mask = masks[lane].to_bits();
                        f64::from_bits(new[lane].to_bits() & mask | old[lane].to_bits() & !mask)
                    });
                },
            );
        }
    }

    /// Keeps a lane that has failed from costing the function any more work.
    pub fn abandon(&mut self, lane: usize) {
        self.state.iter_mut().for_each(|row| row[lane] = f64::NAN);
    }
}
