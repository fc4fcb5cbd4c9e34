//! `manychain spins`: anneals or samples an Ising or QUBO problem.

use super::{Job, RunArgs, TemperatureArgs, count, execute, input, positive, tell};
use clap::Args;
use manychain_base::{Error, Result};
use manychain_host::store::Input;
use manychain_spins::{
    self as spins, Aim, Couplings, Format, Goal, Instance, Lattice, Model, Range, Request, Vartype,
};
use serde_json::json;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

/// Anneal or sample an Ising or QUBO problem
///
/// A file is annealed for its best states, through a range of temperatures chosen from its
/// couplings, or through --anneal HOT:COLD. --temperature or --temper samples it. A lattice is
/// sampled, unless you give --optimize or --anneal.
#[derive(Args, Debug)]
pub struct SpinsArgs {
    /// A G-set, dimod COO or qbsolv file
    #[arg(required_unless_present = "lattice")]
    problem: Option<PathBuf>,
    /// The file's format [default: from its first line]
    #[arg(long, value_enum, ignore_case = true, conflicts_with = "lattice")]
    format: Option<Format>,
    /// The kind of variable, for a COO file that does not say
    #[arg(long, value_enum, ignore_case = true, conflicts_with = "lattice")]
    vartype: Option<Vartype>,
    /// Seek the highest value of a COO or qbsolv problem, and not the lowest
    #[arg(long, alias = "maximise", conflicts_with = "lattice")]
    maximize: bool,
    /// A periodic lattice in place of a file, as in 32x32 or 8x8x8
    #[arg(long, value_name = "LxL[xL]", conflicts_with = "problem")]
    lattice: Option<Lattice>,
    /// The lattice's bonds [default: ferro]
    #[arg(long, value_enum, ignore_case = true, conflicts_with = "problem")]
    couplings: Option<Couplings>,
    /// Picks the bonds of a glass [default: 0]
    #[arg(long, value_name = "N", conflicts_with = "problem")]
    disorder_seed: Option<u64>,
    /// A uniform field on the lattice, which favours +1 if positive [default: 0]
    #[arg(
        long,
        value_name = "H",
        allow_negative_numbers = true,
        conflicts_with = "problem"
    )]
    field: Option<f64>,
    /// Anneal for the best states, as is the default for a file
    #[arg(long, alias = "optimise", conflicts_with_all = ["temperature", "temper"])]
    optimize: bool,
    /// Sweeps of each chain, cooling and burn-in included [default: from the problem's size]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    sweeps: Option<usize>,
    /// Sample until every quantity has this effective sample size [default: 4000]
    #[arg(long, value_name = "N", value_parser = positive, allow_negative_numbers = true)]
    #[arg(conflicts_with = "sweeps")]
    target_ess: Option<f64>,
    /// Report this many of the best states
    #[arg(long, value_name = "N", default_value_t = Model::DEFAULT_STATES_KEPT)]
    #[arg(value_parser = count, allow_negative_numbers = true)]
    keep: usize,
    #[command(flatten)]
    temperature: TemperatureArgs,
    #[command(flatten)]
    run: RunArgs,
}

/// A problem, and where it came from.
struct Source {
    instance: Instance,
    input: Input,
    format: Option<Format>,
    remarks: Vec<String>,
}

pub fn run(args: &SpinsArgs) -> Result<ExitCode> {
    let started = Instant::now();
    let mut source = match &args.lattice {
        Some(lattice) => args.build(lattice)?,
        None => args.read()?,
    };
    let mut model = Model::new(source.instance)?;
    model.states_kept = args.keep;
    source.remarks.extend(model.lost_terms());
    let aim = args.aim(&model)?;
    let planner = model.planner(Request {
        aim,
        sweeps: args.sweeps.map(|sweeps| sweeps as u64),
        target_ess: args.target_ess,
    })?;
    if !args.run.quiet {
        tell(&format!(
            "{} variables, {} couplings",
            model.variables(),
            model.couplings()
        ));
        (source.remarks.iter()).for_each(|remark| tell(&format!("note: {remark}")));
    }
    let job = Job {
        target: &model,
        planner: &planner,
        precision: None,
        started,
        inputs: vec![source.input],
        settings: json!({
            "command": "spins",
            "mode": if matches!(aim, Aim::Optimise(_)) { "optimize" } else { "sample" },
            "format": source.format,
            "vartype": model.instance().vartype,
            "maximize": model.instance().goal != Goal::Minimum,
            "lattice": args.lattice.as_ref().map(|lattice| json!({
                "size": lattice.to_string(),
                "couplings": args.couplings.unwrap_or_default(),
                "disorder_seed": args.disorder_seed.unwrap_or_default(),
                "field": args.field.unwrap_or_default(),
            })),
            "keep": args.keep,
        }),
        facts: json!({
            "variables": model.variables(),
            "couplings": model.couplings(),
            "field_bits": model.field_bits(),
            "weight_rounding": model.rounding(),
            "remarks": source.remarks,
        }),
    };
    execute(&args.run, job)
}

impl SpinsArgs {
    fn read(&self) -> Result<Source> {
        let (text, input) = input::read_text(&self.problem.clone().unwrap_or_default())?;
        let mut file = spins::parse(&text.name, &text.text, self.format, self.vartype)?;
        if self.maximize && file.instance.goal == Goal::Minimum {
            file.instance.goal = Goal::Maximum;
        }
        Ok(Source {
            instance: file.instance,
            input,
            format: Some(file.format),
            remarks: file.remarks,
        })
    }

    fn build(&self, lattice: &Lattice) -> Result<Source> {
        let couplings = self.couplings.unwrap_or_default();
        if self.disorder_seed.is_some() && couplings != Couplings::Glass {
            return Err(Error::Input(
                "--disorder-seed picks the bonds of a glass, so it needs --couplings glass".into(),
            ));
        }
        let (seed, field) = (self.disorder_seed.unwrap_or(0), self.field.unwrap_or(0.0));
        spins::check_weight(field)
            .map_err(|cause| Error::Input(format!("--field {field}: {cause}")))?;
        // It stands for a file: it names the run folder, and its hash tells lattices apart.
        let recipe = format!("{lattice} {couplings:?} {seed} {field}");
        Ok(Source {
            instance: lattice.instance(couplings, seed, field),
            input: Input::new(format!("lattice-{lattice}").as_ref(), recipe.as_bytes()),
            format: None,
            remarks: Vec::new(),
        })
    }

    fn aim(&self, model: &Model) -> Result<Aim> {
        let TemperatureArgs {
            temperature,
            anneal,
            schedule,
            temper,
        } = self.temperature;
        let anneals = self.optimize || anneal.is_some() || self.lattice.is_none();
        if anneals && temperature.is_none() && !temper {
            if self.target_ess.is_some() {
                return Err(Error::Input(
                    "--target-ess is for sampling, so it needs --temperature or --temper".into(),
                ));
            }
            let range = anneal.map_or_else(
                || model.range(),
                |anneal| Range {
                    hot: anneal.hot,
                    cold: anneal.cold,
                    schedule: Default::default(),
                },
            );
            let schedule = schedule.unwrap_or(range.schedule);
            return Ok(Aim::Optimise(Range { schedule, ..range }));
        }
        let asked = self.temperature.resolve(None, 0)?;
        let unstated = temperature.is_none() && anneal.is_none();
        let lattice = self.lattice.as_ref().filter(|_| unstated);
        Ok(Aim::Sample {
            held: lattice.map_or(asked.held, |lattice| {
                lattice.default_temperature(self.couplings.unwrap_or_default())
            }),
            cooling: asked.cooling.map(|cooling| (cooling.hot, cooling.schedule)),
            temper: temper || (unstated && model.suits_a_ladder()),
        })
    }
}
