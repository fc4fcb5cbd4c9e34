//! The best states of a run, rescored from the input, and the histogram of the replicas' results.

use super::graph::{Graph, Width};
use super::instance::Goal;
use super::model::Model;
use super::packed::Packed;
use super::polish::Descent;
use manychain_base::Result;
use manychain_base::ensemble::{Problem, ProblemKind};
use manychain_host::store::{Array, Numbers, Products};
use manychain_host::target::Ending;
use rayon::prelude::*;
use serde_json::json;
use std::fmt::Write;

const STATES_FILE: &str = "best_states.csv";
const HISTOGRAM_FILE: &str = "histogram.csv";

/// With more levels of energy than this, the histogram puts them in bins.
const MAX_BINS: usize = 64;

/// A search has converged if so many independent replicas agree on the best energy.
const MIN_HITS: usize = 4;

/// The budget of the descent by paths, in sites plus bonds over all states. It takes about a
/// second.
const REFINED_SIZE: usize = 4 << 20;

/// The budget of one descent by paths, for each bond. It allows about ten passes, and bounds the
/// work where many paths cross one hub.
const VISITS_PER_BOND: usize = 300;

pub struct BestStates<'a> {
    model: &'a Model,
    /// The lowest energy of each independent replica, in units and in ascending order.
    energies: Vec<i64>,
    /// The first few different states, best first.
    states: Vec<Scored>,
}

/// The best that one replica found. A ladder counts as one replica.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    energy: i64,
    /// One bit for each site, set if it is down.
    bits: Vec<u8>,
}

struct Scored {
    values: Vec<i8>,
    objective: f64,
    hits: usize,
}

impl Candidate {
    fn of_chain(graph: &Graph, table: &Packed, chain: usize, energy: i64) -> Candidate {
        let down = (0..graph.sites()).map(|site| table.is_down(site, chain));
        if !hides_small_terms(graph) {
            return Candidate::new(graph, &Vec::from_iter(down), energy);
        }
        let mut descent = Descent::new(graph, down.collect());
        descent.by_pairs();
        Candidate::new(graph, &descent.down, energy + descent.change)
    }

    fn new(graph: &Graph, down: &[bool], energy: i64) -> Candidate {
        // States that differ only by a mirror image, or in variables that no term names, are one.
        let matters = |site: usize| graph.fields[site] != 0 || !graph.bonds(site).is_empty();
        let variables = &graph.order.variables;
        let relevant = (0..graph.sites()).filter(|&site| matters(site));
        let first = relevant.min_by_key(|&site| variables[site]);
        let mirrored = graph.symmetric && first.is_some_and(|site| down[site]);
        let mut bits = vec![0; graph.sites().div_ceil(8)];
        for (site, &down) in down.iter().enumerate() {
            bits[site / 8] |= u8::from(down != mirrored || !matters(site)) << (site % 8);
        }
        Candidate { energy, bits }
    }

    fn is_down(&self, site: usize) -> bool {
        self.bits[site / 8] >> (site % 8) & 1 == 1
    }
}

/// Whether large weights may freeze single flips before small ones are felt. Bytes are too narrow
/// for that.
fn hides_small_terms(graph: &Graph) -> bool {
    graph.width != Width::Bits8
}

/// Improves the best few distinct candidates by the descent along paths.
fn refine(graph: &Graph, candidates: &mut [Candidate]) {
    let size = graph.sites() + graph.couplings.len();
    let different = candidates.chunk_by_mut(|a, b| a == b);
    let different = different.take(REFINED_SIZE / size);
    Vec::from_iter(different).into_par_iter().for_each(|alike| {
        let down = (0..graph.sites()).map(|site| alike[0].is_down(site));
        let mut descent = Descent::new(graph, down.collect());
        descent.by_paths(VISITS_PER_BOND * size);
        let energy = alike[0].energy + descent.change;
        alike.fill(Candidate::new(graph, &descent.down, energy));
    });
}

impl<'a> BestStates<'a> {
    pub fn collect(model: &'a Model, ending: &Ending) -> Result<BestStates<'a>> {
        let mut candidates = Vec::new();
        for state in ending.states {
            let [_, table] = Packed::from_state(&model.graph, state)?;
            let energies = table.energies(&model.graph);
            let ladders = state.chains / ending.rungs.len();
            candidates.par_extend((0..ladders).into_par_iter().map(|ladder| {
                let rungs = (ladder..state.chains).step_by(ladders);
                let chain = rungs.min_by_key(|&chain| energies[chain]).unwrap_or(ladder);
                Candidate::of_chain(&model.graph, &table, chain, energies[chain])
            }));
        }
        candidates.sort_unstable();
        if hides_small_terms(&model.graph) {
            refine(&model.graph, &mut candidates);
            candidates.sort_unstable();
        }
        let score = |alike: &[Candidate]| {
            let values = model.values(|site| alike[0].is_down(site));
            Scored {
                objective: model.objective(&values),
                values,
                hits: alike.len(),
            }
        };
        let different = candidates
            .chunk_by(Candidate::eq)
            .take(model.states_kept.max(1));
        let mut bests = BestStates {
            model,
            states: different.map(score).collect(),
            energies: candidates.iter().map(|find| find.energy).collect(),
        };
        // Rounded weights may have put near ties in the wrong order.
        let sign = match model.instance.goal {
            Goal::Minimum => 1.0,
            Goal::Maximum | Goal::Cut => -1.0,
        };
        (bests.states).sort_by(|a, b| (sign * a.objective).total_cmp(&(sign * b.objective)));
        Ok(bests)
    }

    /// The replicas that reached the lowest energy.
    fn hits(&self) -> usize {
        (self.energies).partition_point(|&energy| energy == self.energies[0])
    }

    pub fn report(&self, products: &mut Products) {
        let (instance, best) = (&self.model.instance, self.states[0].objective);
        let state = |state: &Scored| json!({ "objective": state.objective, "hits": state.hits });
        let (name, hits, replicas) = (instance.goal.name(), self.hits(), self.energies.len());
        let summary = json!({
            "objective": best,
            "hits": hits,
            "replicas": replicas,
            "energy": self.model.graph.energy(self.energies[0]),
            "name": name,
            "states": Vec::from_iter(self.states.iter().map(state)),
        });
        products.fields.insert("best".into(), summary);
        products.findings.push(format!(
            "Best {name}: {best}, reached by {hits} of {replicas} replicas. The state is in \
             {STATES_FILE}."
        ));
        let csv = self.states_csv().into_bytes();
        products.files.push((STATES_FILE.into(), csv));
        let values = self.states.iter().flat_map(|state| &state.values);
        let arrays = (self.model).state_arrays("best", "rank", values.copied().collect());
        products.arrays.extend(arrays);
        products.arrays.push(Array {
            group: "best".into(),
            name: "objective".into(),
            dimensions: vec![("rank".into(), self.states.len())],
            numbers: Numbers::F64(self.states.iter().map(|state| state.objective).collect()),
        });
    }

    /// One row for each variable, and one column for each state.
    fn states_csv(&self) -> String {
        let mut text = "variable".to_owned();
        text.extend((1..=self.states.len()).map(|rank| format!(",state_{rank}")));
        for (variable, label) in self.model.instance.labels.iter().enumerate() {
            let _ = write!(text, "\n{label}");
            for state in &self.states {
                text += [",-1", ",0", ",1"][(state.values[variable] + 1) as usize];
            }
        }
        text + "\n"
    }

    pub fn problems(&self) -> Vec<Problem> {
        let (hits, replicas) = (self.hits(), self.energies.len());
        let name = self.model.instance.goal.name();
        Vec::from_iter((hits < MIN_HITS).then(|| Problem {
            kind: ProblemKind::RareBest,
            message: format!(
                "Only {hits} of {replicas} replicas reached the best {name}, so a better state \
                 may well exist. Raise --sweeps to look for it."
            ),
        }))
    }

    /// The histogram of the replicas' best energies.
    pub fn report_histogram(&self, products: &mut Products) {
        let (graph, lowest) = (&self.model.graph, self.energies[0]);
        let span = self.energies[self.energies.len() - 1] - lowest;
        let is_binned = self.energies.chunk_by(i64::eq).count() > MAX_BINS;
        // Energies differ by multiples of 2, or of 4 where every flip changes an even number of
        // bonds. Bins of another width would hold unequal numbers of levels.
        let bin_width = (span / MAX_BINS as i64 / 4 + 1) * 4;
        let width = if is_binned { bin_width } else { 1 };
        let floor = |energy: i64| energy - (energy - lowest) % width;
        let bins = self.energies.chunk_by(|&a, &b| floor(a) == floor(b));
        let bins = bins.map(|bin| (graph.energy(floor(bin[0])), bin.len()));
        let (energies, counts): (Vec<f64>, Vec<usize>) = bins.unzip();
        let instance = &self.model.instance;
        let total = (self.model.grid).exact_sum(instance.terms.iter().map(|term| term.weight));
        let objective = |&energy: &f64| match instance.goal {
            Goal::Minimum => energy,
            Goal::Maximum => 0.0 - energy,
            Goal::Cut => (total - energy) / 2.0,
        };
        let objectives: Vec<f64> = energies.iter().map(objective).collect();
        let mut csv = "energy,objective,count\n".to_owned();
        for ((energy, objective), count) in energies.iter().zip(&objectives).zip(&counts) {
            let _ = writeln!(csv, "{energy},{objective},{count}");
        }
        (products.files).push((HISTOGRAM_FILE.into(), csv.into_bytes()));
        let histogram = json!({
            "energy": energies,
            "objective": objectives,
            "count": counts,
            "bin_width": is_binned.then(|| width as f64 * graph.unit()),
        });
        products.fields.insert("histogram".into(), histogram);
        products.findings.push(format!(
            "The median replica reached {}, and the worst {}.",
            objective(&graph.energy(self.energies[self.energies.len() / 2])),
            objective(&graph.energy(lowest + span)),
        ));
    }
}
