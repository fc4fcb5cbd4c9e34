//! A spin problem as a target for the host.

use super::best::Bests;
use super::chains::Chains;
use super::device::Device;
use super::graph::{Graph, Width};
use super::grid::Grid;
use super::instance::Instance;
use super::range::Range;
use super::reference::Reference;
use super::tally::QUANTITIES;
use super::{lanes, thermodynamics};
use fearless_simd::Level;
use manychain_base::Result;
use manychain_base::ensemble::Ensemble;
use manychain_base::rng::Streams;
use manychain_base::variable::{Kind, Layout, Variable};
use manychain_host::store::Products;
use manychain_host::target::{Backend, Ending, Target};
use std::sync::Arc;

pub struct Model {
    pub(super) instance: Instance,
    pub(super) grid: Grid,
    pub(super) graph: Arc<Graph>,
    /// The root mean square of ΔE between random states, in units.
    pub(super) stiffness: f64,
    /// How many of the best states a run reports.
    pub states_kept: usize,
    layout: Layout,
}

impl Model {
    pub const DEFAULT_STATES_KEPT: usize = 10;

    pub fn new(instance: Instance) -> Result<Model> {
        instance.check()?;
        let grid = Grid::new(&instance.terms);
        let graph = Graph::new(&instance, &grid);
        let weights = graph.couplings.iter().chain(&graph.fields);
        let squares: f64 = weights.map(|&weight| (weight as f64).powi(2)).sum();
        Ok(Model {
            stiffness: 2.0 * (squares / graph.sites() as f64).sqrt(),
            graph: Arc::new(graph),
            instance,
            grid,
            states_kept: Model::DEFAULT_STATES_KEPT,
            layout: Layout {
                quantities: QUANTITIES
                    .map(|name| Variable::scalar(name, Kind::Real))
                    .into(),
                ..Layout::default()
            },
        })
    }

    pub fn instance(&self) -> &Instance {
        &self.instance
    }

    pub fn variables(&self) -> usize {
        self.graph.sites()
    }

    /// The pairs of variables that interact.
    pub fn couplings(&self) -> usize {
        self.graph.couplings.len() / 2
    }

    /// The width of the integers in which the kernels sum a spin's field.
    pub fn field_bits(&self) -> u32 {
        self.graph.width as u32
    }

    /// The most by which the chains' view of any weight differs from the input.
    pub fn rounding(&self) -> f64 {
        let exact = (self.instance.terms.iter()).all(|term| self.grid.holds(term.weight));
        if exact { 0.0 } else { 0.5 / self.grid.density }
    }

    /// A warning, if some weights are too small for 64-bit energies beside the rest.
    pub fn lost_terms(&self) -> Option<String> {
        let is_lost = |weight: &f64| *weight != 0.0 && self.grid.steps(*weight) == 0;
        let lost = (self.instance.terms.iter().map(|term| term.weight))
            .filter(is_lost)
            .count();
        (lost > 0).then(|| {
            format!(
                "{lost} of the weights are below {:.1e}, which is less than a part in 10^17 of \
                 all together. They count in the reported objectives, but do not guide the \
                 chains. If they matter, lower the largest weights.",
                self.rounding()
            )
        })
    }

    /// The default range for annealing.
    pub fn range(&self) -> Range {
        Range::of(&self.graph)
    }

    /// As [`Target::start`], on the slow and plain statement of the sweep that the kernels are
    /// held to.
    pub fn start_reference(&self, chains: usize, streams: Streams) -> Result<Box<dyn Ensemble>> {
        Chains::start(
            self,
            Box::new(Reference::new(self.graph.clone())),
            chains,
            streams,
        )
    }

    /// As [`Target::start`] on the CPU, with a chosen set of vector instructions.
    pub fn start_lanes(
        &self,
        level: Level,
        chains: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>> {
        Chains::start(self, lanes::engine(&self.graph, level), chains, streams)
    }

    /// The value of each variable, in the input's order and terms.
    pub(super) fn values(&self, is_down: impl Fn(usize) -> bool) -> Vec<i8> {
        let mut values = vec![0; self.variables()];
        for (site, &variable) in self.graph.order.variables.iter().enumerate() {
            values[variable as usize] = self.instance.vartype.value(is_down(site));
        }
        values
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
        match backend {
            Backend::Cpu(_) => self.start_lanes(Level::new(), chains, streams),
            Backend::Gpu(gpu) => Chains::start(
                self,
                Box::new(Device::new(self.graph.clone(), gpu)?),
                chains,
                streams,
            ),
        }
    }

    fn log_z_at_zero(&self) -> Option<f64> {
        Some(self.variables() as f64 * std::f64::consts::LN_2)
    }

    fn products(&self, ending: &Ending) -> Result<Products> {
        let mut products = Products::default();
        // Only an annealing plan ages.
        let optimising = ending.summary.ages;
        if !optimising {
            thermodynamics::report(self, ending, &mut products)?;
        }
        let bests = Bests::collect(self, ending)?;
        bests.report(&mut products);
        if optimising {
            bests.report_histogram(&mut products);
            products.problems = Some(bests.problems());
        }
        Ok(products)
    }
}
