//! A spin problem as a target for the host: the choice of an engine, and a run's results.

use super::best::BestStates;
use super::chains::SpinChains;
use super::device::GpuSpins;
use super::graph::Width;
use super::model::Model;
use super::reference::ScalarSpins;
use super::{lanes, thermodynamics};
use fearless_simd::Level;
use manychain_base::Result;
use manychain_base::ensemble::Ensemble;
use manychain_base::rng::Streams;
use manychain_base::variable::Layout;
use manychain_host::store::Products;
use manychain_host::target::{Backend, Ending, Target};

impl Model {
    /// As [`Target::start`], on the scalar reference that the kernels are tested against.
    pub fn start_reference(&self, chains: usize, streams: Streams) -> Result<Box<dyn Ensemble>> {
        let engine = Box::new(ScalarSpins::new(self.graph.clone()));
        SpinChains::start(self, engine, chains, streams)
    }

    /// As [`Target::start`] on the CPU, with a chosen set of vector instructions.
    pub fn start_lanes(
        &self,
        level: Level,
        chains: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>> {
        SpinChains::start(self, lanes::engine(&self.graph, level), chains, streams)
    }
}

impl Target for Model {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn step_cost(&self) -> f64 {
        let (per_site, per_bond) = match self.graph.width {
            Width::Bits8 => (0.2, 0.008),
            Width::Bits16 => (0.7, 0.02),
            Width::Bits32 => (1.0, 0.035),
            Width::Bits64 => (1.2, 0.07),
        };
        let (sites, bonds) = (self.graph.sites(), self.graph.couplings.len());
        let fetch = if self.graph.is_large() { 0.1 } else { 0.0 };
        2.0 + sites as f64 * per_site + bonds as f64 * (per_bond + fetch)
    }

    fn start(
        &self,
        backend: &Backend,
        chains: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>> {
        let engine = match backend {
            Backend::Cpu(_) => lanes::engine(&self.graph, Level::new()),
            Backend::Gpu(gpu) => Box::new(GpuSpins::new(self.graph.clone(), gpu)?),
        };
        SpinChains::start(self, engine, chains, streams)
    }

    fn log_z_at_zero(&self) -> Option<f64> {
        Some(self.variables() as f64 * std::f64::consts::LN_2)
    }

    fn products(&self, ending: &Ending) -> Result<Products> {
        let mut products = Products::default();
        // `ages` is set for annealing alone.
        let optimising = ending.summary.ages;
        if !optimising {
            thermodynamics::report(self, ending, &mut products)?;
        }
        let bests = BestStates::collect(self, ending)?;
        bests.report(&mut products);
        if optimising {
            bests.report_histogram(&mut products);
            products.problems = Some(bests.problems());
        }
        Ok(products)
    }
}
