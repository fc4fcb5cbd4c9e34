//! `manychain loops`: from a BEDPE file and a region to an ensemble of extruding chains.

use super::{Anneal, Job, RunArgs, TemperatureArgs, count, execute, input, tell};
use crate::loops::{Anchors, Model, Region, default_beads, parse_bedpe};
use crate::run::{Hardware, Length, Plan};
use crate::store::Input;
use crate::{Error, Result};
use clap::Args;
use serde_json::json;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

const USUAL_ANNEAL: Anneal = Anneal {
    hot: 3.0,
    cold: 1.0,
};
const USUAL_SNAPSHOTS: u64 = 250;

/// Simulate chromatin loop extrusion on a region, from measured loops
#[derive(Args, Debug)]
pub struct LoopsArgs {
    /// Measured loops, as BEDPE
    input: PathBuf,
    /// The region, as in chr22:26250000-27250000 or 22:26.25M-27.25M
    #[arg(long)]
    region: Region,
    /// The column of weights, counted from 1, or 0 for equal weights [default: from the file]
    #[arg(long, value_name = "N")]
    weight_column: Option<usize>,
    /// Beads in the region [default: one for 2 kb, from 50 to 10,000]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    beads: Option<usize>,
    /// Extruders [default: one for each input loop, and at most one for five beads]
    #[arg(long, value_name = "K", value_parser = count, allow_negative_numbers = true)]
    extruders: Option<usize>,
    /// How strongly long loops are favoured
    #[arg(
        long,
        value_name = "F",
        default_value_t = 1.0,
        allow_negative_numbers = true
    )]
    fold: f64,
    /// How strongly anchors hold an extruder's legs
    #[arg(
        long,
        value_name = "B",
        default_value_t = 1.0,
        allow_negative_numbers = true
    )]
    bind: f64,
    /// Steps of each chain, cooling and burn-in included. A step is 2K attempted moves
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = count, allow_negative_numbers = true)]
    steps: usize,
    /// Steps of cooling [default: a quarter of all]
    #[arg(long, value_name = "N", conflicts_with = "temperature")]
    cool_steps: Option<u64>,
    /// Steps from the end of cooling to the start of sampling [default: a quarter of all]
    #[arg(long, value_name = "N")]
    burn_in: Option<u64>,
    /// Steps from one snapshot to the next [default: for about 250 snapshots]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    every: Option<usize>,
    #[command(flatten)]
    temperature: TemperatureArgs,
    #[command(flatten)]
    run: RunArgs,
}

pub fn run(args: &LoopsArgs) -> Result<ExitCode> {
    let started = Instant::now();
    let plan = args.plan()?;
    let contents = input::read(&args.input)?;
    let file = parse_bedpe(&args.input, &contents, &args.region, args.weight_column)?;
    let beads = args.beads.unwrap_or(default_beads(&args.region));
    let anchors = Anchors::new(&file.loops, &args.region, beads)?;
    let extruders = args.extruders.unwrap_or(anchors.default_extruders());
    let parameters = anchors.parameters(extruders, args.fold, args.bind)?;
    let model = Model::new(&parameters)?;
    let bead_size = args.region.length() as f64 / beads as f64;
    if !args.run.quiet {
        tell(&file.account(&args.region));
        tell(&format!(
            "{beads} beads of {bead_size:.0} bp, {} anchors, {extruders} extruders",
            anchors.count
        ));
    }
    let job = Job {
        target: &model,
        planner: &|hardware| Plan {
            chains: usual_chains(hardware),
            ..plan.clone()
        },
        precision: None,
        started,
        inputs: vec![Input::new(&args.input, &contents)],
        settings: json!({
            "command": "loops",
            "region": args.region.to_string(),
            "weight_column": file.weight_column,
            "beads": beads,
            "extruders": extruders,
            "fold": args.fold,
            "bind": args.bind,
        }),
        facts: json!({
            "loops_in_file": file.rows,
            "loops_in_region": file.loops.len(),
            "motif_directions": file.has_directions(),
            "anchors": anchors.count,
            "bead_size": bead_size,
            "folding_coefficient": parameters.folding,
            "binding_coefficient": parameters.binding,
        }),
    };
    drop(contents);
    execute(&args.run, job)
}

fn usual_chains(hardware: Hardware) -> usize {
    match hardware {
        Hardware::Cpu => 256,
        Hardware::SoftwareDriver => 64,
        Hardware::Gpu => 8192,
    }
}

impl LoopsArgs {
    /// The chains age, so the plan is as long on every device and never stops by itself.
    fn plan(&self) -> Result<Plan> {
        let steps = self.steps as u64;
        let cool_steps = self.cool_steps.unwrap_or(steps / 4);
        let temperature = self.temperature.resolve(Some(USUAL_ANNEAL), cool_steps)?;
        let (cooling, burn_in) = (
            temperature.cooling_steps(),
            self.burn_in.unwrap_or(steps / 4),
        );
        let sampling = steps.saturating_sub(cooling).saturating_sub(burn_in);
        let every = (self.every).map_or((sampling / USUAL_SNAPSHOTS).max(1), |every| every as u64);
        if sampling < every {
            return Err(Error::Input(format!(
                "--steps {steps} counts the whole run. After {cooling} steps of cooling and \
                 {burn_in} of burn-in, {sampling} are left, and one snapshot needs {every}. \
                 Raise --steps"
            )));
        }
        Ok(Plan {
            temperature,
            // Spare steps go to burn-in, so that the last snapshot is of the last step.
            burn_in_steps: burn_in + sampling % every,
            every,
            ages: true,
            ..Plan::new(
                usual_chains(Hardware::Cpu),
                Length::Fixed((sampling / every) as usize),
            )
        })
    }
}
