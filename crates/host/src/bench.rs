//! Measures the throughput of each kernel on a device, with built-in workloads.

use crate::target::{Backend, Target};
use manychain_base::Result;
use manychain_base::ensemble::{BLOCK, Record, Segment, Work};
use manychain_base::rng::Streams;
use serde::Serialize;
use std::time::{Duration, Instant};

/// A target to time.
pub struct Workload {
    pub name: String,
    pub unit: Unit,
    pub target: Box<dyn Target>,
}

/// The work that a rate counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Unit {
    Moves,
    Gradients,
}

impl From<Unit> for &str {
    fn from(unit: Unit) -> Self {
        match unit {
            Unit::Moves => "moves/s",
            Unit::Gradients => "gradients/s",
        }
    }
}

impl Unit {
    fn count(self, work: Work) -> u64 {
        match self {
            Unit::Moves => work.moves,
            Unit::Gradients => work.gradients,
        }
    }
}

/// One timed segment.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Throughput {
    pub chains: usize,
    pub steps: u64,
    /// By the wall clock.
    pub seconds: f64,
    /// In the workload's unit, over all chains.
    pub rate: f64,
    /// The share of that time which a GPU spent in kernels, by its own timestamps.
    pub busy: Option<f64>,
}

/// Enough chains to keep the device busy.
fn chains_for(backend: &Backend) -> usize {
    match backend {
        Backend::Gpu(gpu) if !gpu.is_software() => 32_768,
        _ => 8 * BLOCK * rayon::current_num_threads(),
    }
}

impl Workload {
    /// Warms the chains up for about half of `time`, and times them for the other half.
    pub fn measure(&self, backend: &Backend, time: Duration) -> Result<Throughput> {
        let chains = chains_for(backend);
        let gpu = match backend {
            Backend::Gpu(gpu) => Some(std::sync::Arc::new(gpu.timed()?)),
            Backend::Cpu(_) => None,
        };
        let busy_seconds = || gpu.as_ref().map_or(Ok(None), |gpu| gpu.busy_seconds());
        let backend = &gpu.clone().map_or(backend.clone(), Backend::Gpu);
        let mut ensemble = self.target.start(backend, chains, Streams::new(1))?;
        let betas = vec![1.0; chains];
        let mut timed = |steps, record| -> Result<(Work, f64)> {
            let started = Instant::now();
            let batch = ensemble.advance(&Segment {
                steps,
                betas: &betas,
                record,
            })?;
            Ok((batch.work, started.elapsed().as_secs_f64()))
        };
        // A driver may compile the shader during the first step.
        timed(1, None)?;
        // Doubling segments tune the sampler, settle the device's pace, and find the time of a
        // step.
        let half = time.as_secs_f64() / 2.0;
        let mut steps = 1;
        let step_seconds = loop {
            match timed(steps, None)? {
                (_, seconds) if seconds >= half / 3.0 => break seconds / steps as f64,
                _ => steps *= 2,
            }
        };
        let steps = ((half / step_seconds) as u64).max(1);
        busy_seconds()?;
        let (every, traced) = (steps, 0);
        let (work, seconds) = timed(steps, Some(Record { every, traced }))?;
        Ok(Throughput {
            chains,
            steps,
            seconds,
            rate: self.unit.count(work) as f64 / seconds,
            busy: busy_seconds()?.map(|busy| busy / seconds),
        })
    }
}
