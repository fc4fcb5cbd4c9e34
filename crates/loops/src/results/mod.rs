//! A run's results on a region: maps, tracks and structures, each with its Monte Carlo error.

mod agreement;
mod arrays;
mod files;
mod jackknife;
mod map;
mod structures;
mod tracks;

pub use structures::StructureSettings;

use super::anchors::Anchors;
use super::arrangement::Arrangement;
use super::histogram::Histogram;
use super::model::Model;
use super::read::MeasuredMap;
use super::region::Grid;
use jackknife::{Estimates, Means, Measures, PooledCounts};
use manychain_base::ensemble::{Ensemble, ProblemKind};
use manychain_base::rng::Streams;
use manychain_base::variable::Layout;
use manychain_base::{Error, Result};
use manychain_host::stats::Verdict;
use manychain_host::store::{Products, Stop};
use manychain_host::target::{Backend, Ending, Target};
use map::{Bins, ContactMap, Pattern};
use serde_json::{Map, Value, json};
use std::time::{Duration, Instant};

const DEFAULT_BINS: usize = 2500;
const MAX_BINS: u64 = 10_000;
const DEFAULT_WINDOW: u64 = 100_000;

/// An interrupt does not cancel maps that take less time than this.
const GRACE: Duration = Duration::from_millis(500);

/// Returns false to cancel long work.
type KeepGoing<'a> = &'a (dyn Fn() -> bool + Sync);

/// The figures of agreement, as `summary.json` names them.
const AGREEMENT: [&str; 7] = [
    "anchors_spearman",
    "loops_enrichment",
    "loops_pearson",
    "loops_spearman",
    "map_by_diagonal",
    "map_observed_expected",
    "map_decay",
];

/// A model on a genomic region, with the maps and structures to derive from it.
pub struct RegionModel {
    pub model: Model,
    pub grid: Grid,
    pub anchors: Anchors,
    pub maps: Option<MapSettings>,
    pub structures: Option<StructureSettings>,
}

/// How contact maps are binned, read and compared.
pub struct MapSettings {
    /// The bins of the exported map, in base pairs.
    pub resolution: u64,
    /// The window of the insulation score, in beads.
    pub window: usize,
    pub measured: Option<MeasuredMap>,
}

impl MapSettings {
    /// The resolution and the window are in base pairs.
    pub fn new(grid: &Grid, resolution: Option<u64>, window: Option<u64>) -> Result<MapSettings> {
        let length = grid.region.length();
        let default = (grid.bead_size() * grid.beads.div_ceil(DEFAULT_BINS) as f64).ceil() as u64;
        let resolution = resolution.unwrap_or(default);
        if !(length.div_ceil(MAX_BINS)..=length).contains(&resolution) {
            return Err(Error::Input(format!(
                "--resolution {resolution} does not cut the region into 1 to {MAX_BINS} bins"
            )));
        }
        let in_beads = |length: u64| (length as f64 / grid.bead_size()).round() as usize;
        let widest = (grid.beads - 1) / 2;
        let window = match window.map(in_beads) {
            None => in_beads(DEFAULT_WINDOW).max(5).min(grid.beads / 4),
            Some(beads) if (1..=widest).contains(&beads) => beads,
            Some(beads) => {
                return Err(Error::Input(format!(
                    "--window is {beads} beads long, and must be from 1 to {widest}"
                )));
            }
        };
        Ok(MapSettings {
            resolution,
            window,
            measured: None,
        })
    }
}

impl Target for RegionModel {
    fn layout(&self) -> &Layout {
        self.model.layout()
    }

    fn step_cost(&self) -> f64 {
        self.model.step_cost()
    }

    fn start(
        &self,
        backend: &Backend,
        chains: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>> {
        self.model.start(backend, chains, streams)
    }

    fn log_z_at_zero(&self) -> Option<f64> {
        self.model.log_z_at_zero()
    }

    fn products(&self, ending: &Ending) -> Result<Products> {
        let (summary, started) = (ending.summary, Instant::now());
        let drifts = (summary.problems.iter()).any(|problem| problem.kind == ProblemKind::Drift);
        let is_final = drifts
            || summary.snapshots == 0
            || (summary.ages && summary.verdict != Verdict::Converged);
        let pool = PooledCounts::new(self.histogram(ending, is_final)?);
        let mut products = Products::default();
        let (chains, step, snapshots) = (summary.chains, summary.steps.total(), pool.snapshots());
        let (describes, finding) = if is_final {
            let finding = format!(
                "The ensemble has not settled, so maps and tracks describe the {chains} chains at \
                 the final step, {step}."
            );
            ("final-step", finding)
        } else {
            let finding = format!("Maps and tracks average all {snapshots} snapshots.");
            ("all-snapshots", finding)
        };
        products.findings.push(finding);
        let maps = json!({"describe": describes, "snapshots": snapshots});
        products.fields.insert("maps".into(), maps);
        let keep_going = || !ending.observer.interrupted() || started.elapsed() < GRACE;
        let finished = self.describe(&pool, self.maps.as_ref(), &keep_going, &mut products);
        if finished.is_none() {
            products.stop = (!summary.stop.is_early()).then_some(Stop::Interrupted);
            let finding =
                "The run was stopped before it had its contact map. `manychain resume` makes it.";
            products.findings.push(finding.into());
            self.describe(&pool, None, &|| true, &mut products);
        }
        if let Some(structures) = &self.structures {
            structures.add(self, ending, &mut products)?;
        }
        Ok(products)
    }
}

/// The estimates, with what the writers of arrays and files need beside them.
struct RegionResults<'a> {
    target: &'a RegionModel,
    pool: &'a PooledCounts,
    estimates: Estimates,
    boundaries: Vec<usize>,
}

impl RegionModel {
    /// The last state of each chain that samples the target, and not a hot rung of a ladder.
    fn last_states<'a>(&'a self, ending: &'a Ending) -> impl Iterator<Item = Arrangement> {
        let all = ending.states.iter().flat_map(|state| {
            let chain =
                |nth| Arrangement::of_chain(&self.model.tables, &state.integers, state.chains, nth);
            (0..state.chains).map(chain)
        });
        all.take(ending.summary.chains)
    }

    fn histogram(&self, ending: &Ending, is_final: bool) -> Result<Histogram> {
        let histogram = Histogram::new(&self.model.tables);
        if is_final {
            for (nth, chain) in self.last_states(ending).enumerate() {
                histogram.count(nth, chain.legs(), chain.states.iter().copied());
            }
        } else {
            (ending.states.iter()).try_for_each(|state| histogram.add_state(state))?;
        }
        Ok(histogram)
    }

    fn beads_in_a_bin(&self) -> usize {
        let asked =
            |maps: &MapSettings| ((maps.resolution as f64 / self.grid.bead_size()) as usize).max(1);
        let default = self.grid.beads.div_ceil(DEFAULT_BINS);
        (self.maps.as_ref().map_or(default, asked)).max(self.grid.beads.div_ceil(MAX_BINS as usize))
    }

    /// The bins of the stored maps: runs of whole beads.
    fn bins(&self) -> Vec<[u64; 2]> {
        let (grid, size) = (&self.grid, self.beads_in_a_bin());
        let bin =
            |first: usize| [first, grid.beads.min(first + size)].map(|bead| grid.start_of(bead));
        (0..grid.beads).step_by(size).map(bin).collect()
    }

    /// Adds the estimates to `products`. If it is cancelled, it adds none and returns `None`.
    fn describe(
        &self,
        pool: &PooledCounts,
        maps: Option<&MapSettings>,
        keep_going: KeepGoing,
        products: &mut Products,
    ) -> Option<()> {
        let (means, beads) = (pool.means(), self.grid.beads);
        let mapping = maps.and_then(|maps| {
            let pattern = Pattern::new(&pool.loops, beads);
            products.findings.extend(pattern.is_none().then(|| {
                "There is no contact map: the loops are too many and too long. Lower --beads."
                    .into()
            }));
            Some((maps, pattern?))
        });
        let (mut boundaries, mut for_cooler) = (Vec::new(), None);
        if let Some((maps, pattern)) = &mapping {
            let map = pattern.map(&means, keep_going)?;
            boundaries = tracks::boundaries(&tracks::insulation(&map, maps.window));
            let files = files::for_cooler(&self.grid, &map, maps.resolution, keep_going)?;
            for_cooler = Some(files);
        }
        let measure = |means: &Means| {
            let mut measures = tracks::occupancy(&pool.loops, means, beads);
            measures.extend(agreement::with_anchors(&self.anchors, &measures["legs"]));
            if let Some((maps, pattern)) = &mapping {
                measures.extend(self.read_map(maps, &pattern.map(means, keep_going)?, &boundaries));
            }
            Some(measures)
        };
        let estimates = pool.jackknife(measure(&means)?, measure)?;
        let findings = RegionResults {
            target: self,
            pool,
            estimates,
            boundaries,
        };
        products.files.extend(for_cooler.into_iter().flatten());
        products.files.extend(findings.files());
        products.findings.extend(findings.sentences());
        let agreement = findings.agreement();
        products.fields.insert("agreement".into(), agreement);
        products.arrays.extend(findings.into_arrays());
        Some(())
    }

    fn read_map(&self, maps: &MapSettings, map: &ContactMap, boundaries: &[usize]) -> Measures {
        let (decay, insulation) = (map.decay(), tracks::insulation(map, maps.window));
        let [upstream, downstream] = tracks::stripes(map, &decay, maps.window);
        let prominence = |&bead: &usize| tracks::prominence_near(&insulation, bead);
        let mut measures = Measures::from([
            ("map", map.binned(&Bins::new(&self.grid, &self.bins()))),
            ("prominence", boundaries.iter().map(prominence).collect()),
            ("stripes_upstream", upstream),
            ("stripes_downstream", downstream),
        ]);
        if self.anchors.loops().next().is_some() {
            measures.extend(agreement::with_loops(&self.anchors, map, &decay));
        }
        if let Some(measured) = &maps.measured {
            let ours = map.binned(&Bins::new(&self.grid, &measured.bins));
            measures.extend(agreement::with_map(measured, &ours));
        }
        measures.extend([("decay", decay), ("insulation", insulation)]);
        measures
    }
}

impl RegionResults<'_> {
    /// A result and its error, if this run has it.
    fn get(&self, name: &str) -> Option<[&[f32]; 2]> {
        let Estimates { values, errors } = &self.estimates;
        Some([values.get(name)?, &errors[name]])
    }

    fn agreement(&self) -> Value {
        let figure = |name: &str| {
            let [value, error] = self.get(name)?;
            Some((name.to_owned(), json!({"value": value[0], "se": error[0]})))
        };
        Map::from_iter(AGREEMENT.into_iter().filter_map(figure)).into()
    }

    fn sentences(&self) -> Vec<String> {
        let figure = |name: &str| {
            let [value, error] = self.get(name).filter(|[value, _]| value[0].is_finite())?;
            Some(format!("{:.3} ± {:.3}", value[0], error[0]))
        };
        let sentence = |opening: &str, parts: &[(&str, &str)]| {
            let part = |(name, words): &(&str, &str)| Some(format!("{words} {}", figure(name)?));
            let said = Vec::from_iter(parts.iter().filter_map(part));
            (!said.is_empty()).then(|| format!("{opening}: {}.", said.join(", ")))
        };
        let input = [
            ("loops_enrichment", "observed/expected at its loops"),
            ("loops_spearman", "rank correlation with their strengths"),
            (
                "anchors_spearman",
                "rank correlation of legs with anchor weights",
            ),
        ];
        let measured = [
            ("map_by_diagonal", "correlation by diagonal"),
            ("map_observed_expected", "on observed/expected"),
        ];
        let both = [
            sentence("Against the input", &input),
            sentence("Against the measured map", &measured),
        ];
        both.into_iter().flatten().collect()
    }
}
