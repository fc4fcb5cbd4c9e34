//! Fits one program to many data sets.
//!
//! Each fit is an ordinary job on a worker's thread, with its data folded into its own programs. A
//! worker keeps the checked Stan program. On a GPU the workers are many, and share the device, its
//! compiled shaders and their dispatches.

use crate::job::Job;
use crate::runner::Runner;
use crate::targets::Command;
use manychain_base::{Error, Result};
use manychain_gpu::Capacity;
use manychain_host::job::{Execution, Files, ProcessOptions, thread_pool};
use manychain_host::progress::{Observer, Phase, Progress, TimeLeft};
use manychain_host::run::{BackendChoice, Resources, Run};
use manychain_posterior::{Data, Model, SampleOptions};
use manychain_stan::{Context, spawn_compiler};
use rayon::{ThreadPool, ThreadPoolBuilder};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// With the shortest run, these give the 4,096 draws that Stan's default has.
const DEFAULT_CHAINS: usize = 32;
const DEFAULT_TARGET_ESS: f64 = 1000.0;

/// The most fits in flight on a GPU, and the most text that their data may have together.
const MAX_IN_FLIGHT: usize = 256;
const MAX_DATA_BYTES: usize = 64 << 20;

pub struct Batch<'a> {
    runner: &'a Runner,
    job: Job,
    pub options: SampleOptions,
    /// Fit `n`, from 0, has the seed `seed + n`.
    pub seed: u64,
    /// Where relative paths start.
    pub directory: PathBuf,
    started: Instant,
    resources: Arc<Resources>,
    workers: usize,
}

/// Passes on only the request to stop. A fit's notes are in its summary.
struct Quiet(Arc<dyn Observer + Send>);

impl Observer for Quiet {
    fn interrupted(&self) -> bool {
        self.0.interrupted()
    }
}

/// The model of a job of `sample`, with this seed for its transformed data.
pub fn compile(job: &Job, seed: u64) -> Result<Model> {
    let context = Context {
        seed,
        ..Context::default()
    };
    sampling(job)?.program.compile(&mut files(job), &context)
}

pub fn sampling(job: &Job) -> Result<&SampleOptions> {
    match &job.command {
        Command::Sample(options) => Ok(options),
        _ => Err(Error::Input("only `sample` fits many data sets".to_owned())),
    }
}

fn files(job: &Job) -> Files<'_> {
    Files {
        texts: Some(&job.texts),
        ..Files::default()
    }
}

impl<'a> Batch<'a> {
    pub fn new(runner: &'a Runner, job: &Job) -> Result<Batch<'a>> {
        let mut job = job.clone();
        job.options().validate()?;
        (&mut runner.process.clone() as &mut dyn manychain_base::options::Options).validate()?;
        if job.run.shard.is_some() {
            let cause = "--shard splits one fit. Give each process its own data sets instead";
            return Err(Error::Input(cause.to_owned()));
        }
        let mut options = sampling(&job)?.clone();
        if options.draws.is_none() {
            options.target_ess.get_or_insert(DEFAULT_TARGET_ESS);
        }
        let (started, seed) = (Instant::now(), job.run.seed_or_random());
        let batch = Batch {
            runner,
            job,
            options,
            seed,
            directory: Path::new(".").canonicalize().unwrap_or_default(),
            started,
            resources: Arc::default(),
            workers: 1,
        };
        // A fault in the path is told once.
        files(&batch.job).text(&batch.options.program.model)?;
        Ok(batch)
    }

    /// For a study that reads no generated quantities of its fits.
    pub fn parameters_only(mut self) -> Batch<'a> {
        self.options.parameters_only = true;
        self
    }

    /// Sets how many fits run at once, for so many data sets whose texts have up to so many bytes.
    pub fn sized_for(mut self, count: usize, data_bytes: usize) -> Batch<'a> {
        let chains = self.job.run.chains.unwrap_or(DEFAULT_CHAINS);
        let most = match self.is_on_gpu() {
            true => (Capacity::CARD.invocations / chains)
                .min(MAX_DATA_BYTES / data_bytes.max(1))
                .min(MAX_IN_FLIGHT),
            false => self.threads(),
        };
        self.workers = most.min(count).max(1);
        self.resources = Arc::new(Resources::shared_by(self.workers));
        self
    }

    /// The job's own data.
    pub fn data(&self) -> Result<Data> {
        let path = self.options.program.data.as_ref();
        path.map_or(Ok(Data::default()), |path| {
            Data::parse(files(&self.job).text(path)?)
        })
    }

    /// The job of one fit. Any `text` stands in for the file.
    pub fn job(&self, nth: usize, data: PathBuf, text: Option<String>) -> Job {
        let (mut job, mut options) = (self.job.clone(), self.options.clone());
        job.texts.extend(text.map(|text| (data.clone(), text)));
        options.program.data = Some(data);
        job.command = options.into();
        job.run.seed = Some(self.seed.wrapping_add(nth as u64));
        job.run.chains.get_or_insert(DEFAULT_CHAINS);
        job
    }

    /// Runs a job in memory, on the current pool and in the time that is left.
    pub fn fit(&self, job: &Job) -> Result<Run> {
        let process = ProcessOptions {
            max_time: self.seconds_left().map(|left| left.max(1e-9)),
            ..self.runner.process.clone()
        };
        let execution = Execution {
            target: job.command.target(),
            run: &job.run,
            process: &process,
            observer: Arc::new(Quiet(self.runner.observer.clone())),
            files: files(job),
            resources: self.resources.clone(),
        };
        execution.run_on_this_pool()
    }

    pub fn is_on_gpu(&self) -> bool {
        let process = &self.runner.process;
        process.backend == BackendChoice::Gpu || process.device.is_some()
    }

    fn threads(&self) -> usize {
        (self.runner.process.threads).unwrap_or_else(rayon::current_num_threads)
    }

    /// Each worker has a pool, so that none takes up another fit while it waits within one.
    fn pool(&self) -> Result<ThreadPool> {
        let threads = (self.threads() / self.workers).max(1);
        // A compiler's stack is too large to give to each of hundreds.
        if threads > 1 || self.is_on_gpu() {
            return thread_pool(Some(threads));
        }
        let builder = ThreadPoolBuilder::new().num_threads(1);
        (builder
            .spawn_handler(|thread| spawn_compiler(|| thread.run()))
            .build())
        .map_err(|error| Error::Device(format!("the threads could not start: {error}")))
    }

    fn seconds_left(&self) -> Option<f64> {
        Some(self.runner.process.max_time? - self.started.elapsed().as_secs_f64())
    }

    /// Does `task` for each number below `count`. Those that a stop leaves undone are errors.
    pub fn each<T: Send>(
        &self,
        count: usize,
        task: impl Fn(usize) -> Result<T> + Sync,
    ) -> Result<Vec<Result<T>>> {
        let observer = &self.runner.observer;
        observer.starting()?;
        let pools = (0..self.workers).map(|_| self.pool());
        let pools = pools.collect::<Result<Vec<_>>>()?;
        let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
        let clock = Instant::now();
        let work = || {
            while let nth = next.fetch_add(1, Ordering::Relaxed)
                && nth < count
            {
                let result = if observer.interrupted()
                    || self.seconds_left().is_some_and(|left| left <= 0.0)
                {
                    let cause = "a signal or the time limit came before this fit began";
                    Err(Error::Interrupted(cause.to_owned()))
                } else {
                    task(nth)
                };
                let mut results = results
                    .lock()
                    .expect("no thread panics while it holds the lock");
                results.push((nth, result));
                let done = results.len() as f64 / count as f64;
                observer.progress(&Progress {
                    phase: Phase::Sampling,
                    temperature: 1.0,
                    acceptance: f64::NAN,
                    done,
                    left: TimeLeft::at_even_pace(clock.elapsed(), done),
                });
            }
        };
        on_each(&pools, &work);
        for (name, counts) in self.resources.gpu_counts() {
            observer.info(&format!(
                "{name}: shaders compiled {}, dispatches queued {}, after merging {}, submissions {}, readbacks {}",
                counts.shaders, counts.queued, counts.dispatches, counts.submissions, counts.readbacks
            ));
        }
        let mut results = results
            .into_inner()
            .expect("the scope has passed on any panic");
        results.sort_unstable_by_key(|(nth, _)| *nth);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }
}

/// Does the work on all the pools at once.
fn on_each(pools: &[ThreadPool], work: &(impl Fn() + Sync)) {
    if let [first, others @ ..] = pools {
        first.in_place_scope(|scope| {
            scope.spawn(|_| work());
            on_each(others, work);
        });
    }
}
