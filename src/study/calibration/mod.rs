//! Simulation-based calibration (Talts et al., arXiv 1804.06788). If parameters and data are drawn
//! from a model, each parameter's rank among its posterior draws is uniform.

mod page;
mod result;
mod uniformity;

pub use result::{Calibration, Ranks};

use super::batch::{Batch, compile, sampling};
use super::many::new_folder;
use crate::job::Job;
use crate::runner::Runner;
use manychain_base::options::{Domain, Options};
use manychain_base::rng::{Purpose, Streams};
use manychain_base::variable::{Kind, Variable};
use manychain_base::{Error, Result, options};
use manychain_host::run::{BackendChoice, Run};
use manychain_host::stats::{Verdict, list_names};
use manychain_host::store::Traces;
use manychain_host::table::Table;
use manychain_posterior::{Data, ProgramOptions, SampleOptions};
use result::{DRAWS, Ranked};
use std::path::{Path, PathBuf};

const SIMULATIONS: Domain = Domain("a whole number from 10 to 100,000", |x| {
    (10.0..=1e5).contains(&x)
});

options! {
    /// Where the simulated parameters and data come from.
    pub struct CalibrateOptions under "Simulation" {
        /// A program that draws the parameters from their prior, and data given those. Its variables
        /// are named as in the model, or like y_rep for y [default: the model]
        simulator: Option<PathBuf> => value("PRIOR.stan"),
        /// The simulator's data, such as a file that switches the likelihood off [default: --data]
        simulator_data: Option<PathBuf> => value("DATA.json"),
        /// Data sets to simulate and fit
        simulations: usize = 500 => number("N", SIMULATIONS),
    }
}

/// The place in `[draw][chain]` tables of one of `count` draws: chain after chain, and evenly
/// spaced within each.
fn spread(nth: usize, count: usize, traces: &Traces) -> usize {
    let (chains, rounds) = (traces.chains(), count.div_ceil(traces.chains()));
    (2 * (nth / chains) + 1) * traces.draws() / (2 * rounds) * chains + nth % chains
}

impl Runner {
    fn simulate(&self, job: &Job, batch: &Batch, options: &CalibrateOptions) -> Result<Run> {
        if options.simulator.is_none() && options.simulator_data.is_none() {
            let cause = "give the program that draws from the prior with --simulator, or the data \
                         with which the model itself does with --simulator-data";
            return Err(Error::Input(cause.to_owned()));
        }
        let own = batch.options.program.clone();
        let mut simulation = Job::new(SampleOptions {
            program: ProgramOptions {
                model: options.simulator.clone().unwrap_or(own.model),
                data: options.simulator_data.clone().or(own.data),
                ..own
            },
            // The draws that are picked are then as good as independent.
            target_ess: Some((8.0 * options.simulations as f64).max(4000.0)),
            ..SampleOptions::default()
        });
        (simulation.texts, simulation.run.seed) =
            (job.texts.clone(), Some(batch.seed.wrapping_sub(1)));
        // The choice of a GPU is for the fits. A program without parameters cannot run on one.
        let mut runner = self.clone();
        if batch.is_on_gpu() {
            (runner.process.backend, runner.process.device) = (BackendChoice::Cpu, None);
        }
        let mut run = runner.sample(&simulation)?;
        run.traces.merge_bulk();
        let draws = run.traces.draws() * run.traces.chains();
        if run.summary.stop.is_early() {
            Err(Error::Interrupted(
                "a signal or the time limit stopped the simulator".to_owned(),
            ))
        } else if draws < options.simulations {
            Err(Error::Input(format!(
                "--simulations: at most {draws} data sets of this size fit"
            )))
        } else {
            Ok(run)
        }
    }

    /// Simulates data sets, fits the job's Stan program to each, and tests the ranks of the true
    /// parameters. The job's data has whatever the simulator does not draw.
    pub fn calibrate(&self, job: &Job, options: &CalibrateOptions) -> Result<Calibration> {
        (&mut options.clone() as &mut dyn Options).validate()?;
        let batch = Batch::new(self, job)?.parameters_only();
        let (prior, fixed) = (self.simulate(job, &batch, options)?, batch.data()?);
        let (drawn, count) = (&prior.traces, options.simulations);
        let text_of = |nth: usize| {
            let (mut data, at) = (fixed.clone(), spread(nth, count, drawn));
            for (variable, tables) in drawn.variables().filter(|(one, _)| one.name != "log_lik") {
                let name = fixed
                    .replicated_by(variable)
                    .filter(|one| drawn.variable(&one.name).is_none());
                data.0
                    .extend(Data::of_draw([(name.as_ref().unwrap_or(variable), tables)], at).0);
            }
            data.to_json()
        };
        let batch = batch.sized_for(count, text_of(0).len());
        let job_of = |nth: usize| {
            let name = format!("simulation {}", nth + 1);
            batch.job(nth, name.into(), Some(text_of(nth)))
        };
        // The first data set shows at once whether the two programs go together.
        let model = compile(&job_of(0), batch.seed)?;
        let is_parameter = |one: &&Variable| one.kind == Kind::Parameter;
        let (mut compared, mut missing) = (Vec::new(), Vec::new());
        for parameter in model.quantities.iter().filter(is_parameter) {
            match drawn.variable(&parameter.name) {
                Some(found) if found.0.shape == parameter.shape => compared.push(found),
                _ => missing.push(&parameter.name),
            }
        }
        let varies = |table: &Table| table.iter().any(|&x| x != table[0]);
        if !compared.iter().any(|(_, tables)| tables.iter().any(varies)) {
            return Err(Error::Input(format!(
                "the simulator draws none of the model's parameters, {}. Draw them in its generated \
                 quantities, or as its parameters, under the same names and sizes",
                list_names(&Vec::from_iter(
                    model
                        .quantities
                        .iter()
                        .filter(is_parameter)
                        .map(|one| &one.name)
                ))
            )));
        }

        let results = batch.each(count, |nth| {
            let run = batch.fit(&job_of(nth))?;
            let (traces, at) = (&run.traces, spread(nth, count, drawn));
            if run.summary.stop.is_early() {
                return Err(Error::Interrupted(
                    "a signal or the time limit stopped this fit".to_owned(),
                ));
            } else if traces.draws() * traces.chains() < DRAWS {
                return Err(Error::Input(format!("a rank needs {DRAWS} stored draws")));
            }
            let mut stream = Streams::new(batch.seed).chain(Purpose::Swap, nth, u64::MAX);
            let (mut ranks, mut first) = (Vec::new(), 0);
            for (variable, tables) in traces.variables().filter(|(one, _)| is_parameter(one)) {
                let truths = compared.iter().find(|(one, _)| one.name == variable.name);
                if truths.is_some_and(|(one, _)| one.shape != variable.shape) {
                    return Err(Error::Input(format!(
                        "the size of `{}` depends on the simulated data",
                        variable.name
                    )));
                }
                for (offset, (table, truth)) in tables
                    .iter()
                    .zip(truths.map_or(&[][..], |own| own.1))
                    .enumerate()
                {
                    let draws = (0..DRAWS).map(|draw| table[spread(draw, DRAWS, traces)]);
                    let below = draws.clone().filter(|&x| x < truth[at]).count();
                    let ties = draws.filter(|&x| x == truth[at]).count();
                    let rank = below + stream.below(ties as u32 + 1) as usize;
                    ranks.push((!model.pinned[first + offset]).then_some(rank));
                }
                first += tables.len();
            }
            let is_converged = run.summary.verdict == Verdict::Converged;
            Ok(Ranked {
                is_converged,
                ranks,
            })
        })?;
        let (mut ranked, mut errors) = (Vec::new(), Vec::new());
        results.into_iter().for_each(|result| {
            result.map_or_else(|error| errors.push(error), |one| ranked.push(one))
        });
        if ranked.is_empty() {
            return Err(errors.remove(0));
        }
        let names = compared
            .iter()
            .flat_map(|(one, _)| (0..one.size()).map(|at| one.element_name(at)));
        let mut calibration = Calibration::of(names, &ranked, batch.seed);
        let problems = &mut calibration.problems;
        if let Some(first) = errors.first() {
            calibration.passed = false;
            problems.push(format!("{} of {count} simulations have no fit, which biases the ranks. The first:\n{first}", errors.len()));
        }
        if !missing.is_empty() {
            problems.push(format!(
                "Not tested, since the simulator draws nothing of that name and size: {}.",
                list_names(&missing)
            ));
        }
        let doubts = prior
            .summary
            .problems
            .iter()
            .filter(|_| prior.summary.verdict != Verdict::Converged);
        problems.extend(doubts.map(|problem| format!("In the simulator: {}", problem.message)));
        Ok(calibration)
    }
}

impl Calibration {
    /// A page with the verdict and the rank plots.
    pub fn page(&self) -> String {
        page::html(self)
    }

    /// Writes `calibration.json` and `report.html`. It replaces no file.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let json = format!("{}\n", serde_json::json!(self));
        for (name, text) in [("calibration.json", json), ("report.html", self.page())] {
            let path = folder.join(name);
            let file =
                std::fs::create_dir_all(folder).and_then(|()| std::fs::File::create_new(&path));
            (file.and_then(|mut file| std::io::Write::write_all(&mut file, text.as_bytes())))
                .map_err(|source| Error::Output { path, source })?;
        }
        Ok(())
    }

    /// The job's output folder, which must be new or empty, or else a new one named after its model.
    pub(crate) fn folder_for(job: &Job) -> Result<PathBuf> {
        let Some(folder) = &job.run.output else {
            return Ok(new_folder(&sampling(job)?.program.model, "calibration"));
        };
        match folder
            .read_dir()
            .map_or(folder.exists(), |mut entries| entries.next().is_some())
        {
            true => Err(Error::Input(format!(
                "{}: this is not a new or empty folder. Choose another --output",
                folder.display()
            ))),
            false => Ok(folder.clone()),
        }
    }
}
