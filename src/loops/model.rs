//! The energy of a loop, as tables of integers, and the target that it defines.

use super::chains::Chains;
use super::device::Device;
use super::extruder::Extruder;
use super::lanes::Lanes;
use super::reference::Reference;
use super::tally::QUANTITIES;
use crate::ensemble::Ensemble;
use crate::rng::Streams;
use crate::target::{Backend, Kind, Layout, Target, Variable};
use crate::{Error, Result};
use fearless_simd::Level;
use std::sync::Arc;

/// A rebind needs room for three beads and one to spare.
const FEWEST_BEADS: usize = 4;
/// A leg's place is kept in 16 bits.
const MOST_BEADS: usize = 65_535;
/// The energies of any two loops differ by less than this many units, so a change fits an `i32`.
const UNITS: f64 = (1 << 30) as f64;
/// Over a wider range of energies, a unit would be more than 1/256 of the usual temperature.
const WIDEST_RANGE: f64 = 4e6;

/// A loop from bead m to bead n has the energy
/// `folding · ln(n − m) + binding · (left[m] + right[n])`.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    pub extruders: usize,
    pub folding: f64,
    pub binding: f64,
    /// How well each bead holds a left leg. Its length is the number of beads.
    pub left: Vec<f64>,
    pub right: Vec<f64>,
}

/// The loop-extrusion target.
#[derive(Clone, Debug)]
pub struct Model {
    pub(super) tables: Arc<Tables>,
    layout: Layout,
}

/// Each term of a loop's energy, in units above that term's lowest value.
#[derive(Debug)]
pub(super) struct Tables {
    pub beads: usize,
    pub extruders: usize,
    /// By length.
    pub folding: Vec<u32>,
    /// By bead.
    pub left: Vec<u32>,
    pub right: Vec<u32>,
    /// The energy that 1 stands for: a power of two.
    pub unit: f64,
    /// The folding and binding energy of a whole chain whose table entries are all zero.
    pub folding_floor: f64,
    pub binding_floor: f64,
}

impl Tables {
    pub fn energy(&self, of: Extruder) -> u32 {
        self.folding[of.length()] + self.left[of.left] + self.right[of.right]
    }

    pub fn moves_per_step(&self) -> usize {
        2 * self.extruders
    }
}

pub(super) fn check_beads(beads: usize) -> Result<()> {
    if (FEWEST_BEADS..=MOST_BEADS).contains(&beads) {
        return Ok(());
    }
    Err(Error::Input(format!(
        "--beads must be between {FEWEST_BEADS} and {MOST_BEADS}, not {beads}"
    )))
}

impl Parameters {
    fn check_sizes(&self) -> Result<()> {
        let (beads, extruders) = (self.left.len(), self.extruders);
        check_beads(beads)?;
        let problem = if self.right.len() != beads {
            format!(
                "the left profile has {beads} beads, and the right {}",
                self.right.len()
            )
        } else if extruders == 0 {
            "--extruders must be at least 1".to_owned()
        } else if extruders > beads / 3 {
            format!(
                "{extruders} extruders do not fit on {beads} beads: each starts on three beads \
                 of its own, so at most {} fit. Lower --extruders or raise --beads",
                beads / 3
            )
        } else {
            return Ok(());
        };
        Err(Error::Input(problem))
    }
}

impl Model {
    pub fn new(parameters: &Parameters) -> Result<Model> {
        parameters.check_sizes()?;
        let (beads, extruders) = (parameters.left.len(), parameters.extruders);
        let bound = |profile: &[f64]| profile.iter().map(|x| parameters.binding * x).collect();
        let folded = |length: usize| parameters.folding * libm::log(length.max(1) as f64);
        let terms: [Vec<f64>; 3] = [
            (0..beads).map(folded).collect(),
            bound(&parameters.left),
            bound(&parameters.right),
        ];
        let unit = unit_for(&terms)?;
        let floors = terms.each_ref().map(|term| lowest(term));
        let [folding, left, right] = std::array::from_fn(|nth| {
            let units = terms[nth]
                .iter()
                .map(|energy| (energy - floors[nth]) / unit);
            units.map(|units| units.round() as u32).collect()
        });
        Ok(Model {
            tables: Arc::new(Tables {
                beads,
                extruders,
                folding,
                left,
                right,
                unit,
                folding_floor: extruders as f64 * floors[0],
                binding_floor: extruders as f64 * (floors[1] + floors[2]),
            }),
            layout: Layout {
                quantities: QUANTITIES
                    .map(|name| Variable::scalar(name, Kind::Real))
                    .into(),
                ..Layout::default()
            },
        })
    }

    /// As [`Target::start`], on the slow and plain statement of the moves that the kernels are
    /// held to.
    pub fn start_reference(&self, chains: usize, streams: Streams) -> Result<Box<dyn Ensemble>> {
        Chains::start(self, Reference::new(self), chains, streams)
    }

    /// As [`Target::start`] on the CPU, with a chosen set of vector instructions.
    pub fn start_lanes(
        &self,
        level: Level,
        chains: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>> {
        Chains::start(self, Lanes::new(self, level), chains, streams)
    }
}

fn lowest(energies: &[f64]) -> f64 {
    energies.iter().copied().fold(f64::INFINITY, f64::min)
}

/// The finest unit in which every loop's energy fits.
fn unit_for(terms: &[Vec<f64>; 3]) -> Result<f64> {
    if !terms.iter().flatten().all(|energy| energy.is_finite()) {
        return Err(Error::Input(
            "the energy of a loop is not a finite number; check --fold and --bind".into(),
        ));
    }
    let spread = |term: &Vec<f64>| term.iter().copied().fold(f64::MIN, f64::max) - lowest(term);
    let range: f64 = terms.iter().map(spread).sum();
    if range > WIDEST_RANGE {
        return Err(Error::Input(format!(
            "the energy of one loop ranges over {range:.2e}, and the limit is {WIDEST_RANGE:e}; \
             lower --bind, --fold or --beads"
        )));
    }
    let (_, exponent) = libm::frexp(range.max(f64::from(f32::MIN_POSITIVE)));
    Ok(libm::ldexp(1.0 / UNITS, exponent))
}

impl Target for Model {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn step_cost(&self) -> f64 {
        10.0 + 4.0 * self.tables.moves_per_step() as f64
    }

    fn start(
        &self,
        backend: &Backend,
        chains: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>> {
        match backend {
            Backend::Cpu(_) => self.start_lanes(Level::new(), chains, streams),
            Backend::Gpu(gpu) => Chains::start(self, Device::new(self, gpu)?, chains, streams),
        }
    }
}
