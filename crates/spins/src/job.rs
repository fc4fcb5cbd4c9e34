//! From an Ising or QUBO problem, and options, to a run of `spins`.

#![deny(missing_docs)]

use crate::instance::{Goal, Instance, Vartype, check_weight};
use crate::lattice::{Couplings, Lattice};
use crate::model::Model;
use crate::plan::{Mode, PlanRequest};
use crate::range::TemperatureRange;
use crate::read::{Format, parse};
use manychain_base::options::{COUNT, POSITIVE};
use manychain_base::{Error, Result, options};
use manychain_host::job::{Context, Files, Prepared, TargetOptions, TemperatureOptions};
use manychain_host::store::Input;
use serde_json::json;
use std::path::PathBuf;
use std::sync::Arc;

options! {
    /// How to anneal or sample an Ising or QUBO problem.
    pub struct SpinsOptions under "Problem" {
        /// A G-set, dimod COO or qbsolv file
        problem: Option<PathBuf> => positional("PROBLEM"),
        /// The file's format [default: from its first line]
        format: Option<Format> => excludes(&["lattice"]),
        /// The kind of variable, for a COO file that does not say
        vartype: Option<Vartype> => excludes(&["lattice"]),
        /// Seek the highest value of a COO or qbsolv problem, and not the lowest
        maximize: bool => alias("maximise").excludes(&["lattice"]),
        /// A periodic lattice in place of a file, as in 32x32 or 8x8x8
        lattice: Option<Lattice> => value("LxL[xL]").excludes(&["problem"]),
        /// The lattice's bonds [default: ferro]
        couplings: Option<Couplings> => excludes(&["problem"]),
        /// Picks the bonds of a glass [default: 0]
        disorder_seed: Option<u64> => value("N").excludes(&["problem"]),
        /// A uniform field on the lattice, which favours +1 if positive [default: 0]
        field: Option<f64> => value("H").excludes(&["problem"]),
        /// Anneal for the best states, as is the default for a file
        optimize: bool => alias("optimise").excludes(&["temperature", "temper"]),
        /// Sweeps of each chain, cooling and burn-in included [default: from the problem's size]
        sweeps: Option<usize> => number("N", COUNT),
        /// Sample until every quantity has this effective sample size [default: 4000]
        target_ess: Option<f64> => number("N", POSITIVE).excludes(&["sweeps"]),
        /// Report this many of the best states
        keep: usize = Model::DEFAULT_STATES_KEPT => number("N", COUNT),
    }
    with {
        /// Annealing and tempering.
        temperatures: TemperatureOptions,
    }
}

/// A problem, and where it came from.
struct Source {
    instance: Instance,
    format: Option<Format>,
    remarks: Vec<String>,
}

impl TargetOptions for SpinsOptions {
    fn prepare(&self, context: &mut Context) -> Result<Prepared> {
        let mut source = match (&self.problem, &self.lattice) {
            (Some(path), _) => self.read(path, &mut context.files)?,
            (_, Some(lattice)) => self.build(lattice, &mut context.files)?,
            _ => return Err(Error::Input("give a problem's file, or --lattice".into())),
        };
        let mut model = Model::new(source.instance)?;
        model.states_kept = self.keep;
        source.remarks.extend(model.lost_terms());
        let mode = self.mode(&model)?;
        let planner = model.planner(PlanRequest {
            mode,
            sweeps: self.sweeps.map(|sweeps| sweeps as u64),
            target_ess: self.target_ess,
        })?;
        let (variables, couplings) = (model.variables(), model.couplings());
        (context.observer).info(&format!("{variables} variables, {couplings} couplings"));
        (source.remarks.iter()).for_each(|remark| context.observer.note(remark));
        Ok(Prepared {
            planner: Box::new(planner),
            precision: None,
            settings: json!({
                "command": "spins",
                "mode": if matches!(mode, Mode::Optimise(_)) { "optimize" } else { "sample" },
                "format": source.format,
                "vartype": model.instance.vartype,
                "maximize": model.instance.goal != Goal::Minimum,
                "lattice": self.lattice.as_ref().map(|lattice| json!({
                    "size": lattice.to_string(),
                    "couplings": self.couplings.unwrap_or_default(),
                    "disorder_seed": self.disorder_seed.unwrap_or_default(),
                    "field": self.field.unwrap_or_default(),
                })),
                "keep": self.keep,
            }),
            facts: json!({
                "variables": variables,
                "couplings": couplings,
                "field_bits": model.field_bits(),
                "weight_rounding": model.rounding(),
                "remarks": source.remarks,
            }),
            target: Arc::new(model),
        })
    }
}

impl SpinsOptions {
    fn read(&self, path: &std::path::Path, files: &mut Files) -> Result<Source> {
        let text = files.text(path)?;
        let mut file = parse(&text.name, &text.text, self.format, self.vartype)?;
        if self.maximize && file.instance.goal == Goal::Minimum {
            file.instance.goal = Goal::Maximum;
        }
        Ok(Source {
            instance: file.instance,
            format: Some(file.format),
            remarks: file.remarks,
        })
    }

    fn build(&self, lattice: &Lattice, files: &mut Files) -> Result<Source> {
        let couplings = self.couplings.unwrap_or_default();
        if self.disorder_seed.is_some() && couplings != Couplings::Glass {
            return Err(Error::Input(
                "--disorder-seed picks the bonds of a glass, so it needs --couplings glass".into(),
            ));
        }
        let (seed, field) = (self.disorder_seed.unwrap_or(0), self.field.unwrap_or(0.0));
        check_weight(field).map_err(|cause| Error::Input(format!("--field {field}: {cause}")))?;
        // The recipe takes the place of an input file: it names the run folder, and its hash tells
        // lattices apart.
        let recipe = format!("{lattice} {couplings:?} {seed} {field}");
        let name = format!("lattice-{lattice}");
        (files.inputs).push(Input::new(name.as_ref(), recipe.as_bytes()));
        Ok(Source {
            instance: lattice.instance(couplings, seed, field),
            format: None,
            remarks: Vec::new(),
        })
    }

    fn mode(&self, model: &Model) -> Result<Mode> {
        let TemperatureOptions {
            temperature,
            anneal,
            schedule,
            temper,
        } = self.temperatures;
        let anneals = self.optimize || anneal.is_some() || self.lattice.is_none();
        if anneals && temperature.is_none() && !temper {
            if self.target_ess.is_some() {
                return Err(Error::Input(
                    "--target-ess is for sampling, so it needs --temperature or --temper".into(),
                ));
            }
            let range = match anneal {
                None => model.range(),
                Some(anneal) => TemperatureRange {
                    hot: anneal.hot,
                    cold: anneal.cold,
                    schedule: Default::default(),
                },
            };
            let schedule = schedule.unwrap_or(range.schedule);
            return Ok(Mode::Optimise(TemperatureRange { schedule, ..range }));
        }
        let asked = self.temperatures.resolve(None, 0)?;
        let unstated = temperature.is_none() && anneal.is_none();
        let lattice = self.lattice.as_ref().filter(|_| unstated);
        Ok(Mode::Sample {
            held: lattice.map_or(asked.held, |lattice| {
                lattice.default_temperature(self.couplings.unwrap_or_default())
            }),
            cooling: asked.cooling.map(|cooling| (cooling.hot, cooling.schedule)),
            temper: temper || (unstated && model.suits_a_ladder()),
        })
    }
}
