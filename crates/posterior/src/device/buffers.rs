//! The storage buffers of the sampler's shaders.

use manychain_base::Result;
use manychain_gpu::{self as gpu, Buffer, Gpu, Job};

pub struct Buffers {
    /// The chains that there is room for, and the rows for each as [`per_chain`] takes them.
    pub capacity: usize,
    pub rows: [usize; 3],
    /// The numbers that `work` has after the chains' rows, for the threads that share a loop.
    pub spare: usize,
    pub work: Buffer<f32>,
    pub reals: Buffer<f32>,
    pub wholes: Buffer<i32>,
    pub state: Buffer<f32>,
    pub metrics: Buffer<f32>,
    pub moments: Buffer<f32>,
    pub draws: Buffer<f32>,
}

/// The buffers `work`, `state` and `moments`, given the rows of each.
pub fn per_chain(
    gpu: &Gpu,
    rows: [usize; 3],
    spare: usize,
    chains: usize,
) -> Result<[Buffer<f32>; 3]> {
    let needs = [
        ("the model's variables", rows[0]),
        ("its state", rows[1]),
        ("its running moments", rows[2]),
    ];
    // The largest is tried first, so that a refusal names a number of chains that fits all three.
    if let Some((what, rows)) = needs.into_iter().max_by_key(|&(_, rows)| rows) {
        gpu.check_fit(what, rows * size_of::<f32>(), chains)?;
    }
    let [work, state, moments] = needs;
    let [state, moments] = [state, moments].map(|(what, rows)| gpu.per_chain(what, rows, chains));
    let work = gpu.zeroed(work.0, work.1 * chains + spare)?;
    Ok([work, state?, moments?])
}

impl Buffers {
    pub fn bind(&self, kernel: &gpu::Kernel, chains: usize) -> Result<Job> {
        let named = [
            ("work", self.work.raw()),
            ("reals", self.reals.raw()),
            ("wholes", self.wholes.raw()),
            ("state", self.state.raw()),
            ("metrics", self.metrics.raw()),
            ("moments", self.moments.raw()),
            ("draws", self.draws.raw()),
        ];
        kernel.bind(chains, &named)
    }
}
