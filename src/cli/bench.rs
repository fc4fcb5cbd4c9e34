//! `manychain bench`: the throughput of each kernel on each device.

use super::{devices, positive, print};
use clap::Args;
use manychain_base::Result;
use manychain_base::variable::Precision;
use manychain_gpu as gpu;
use manychain_host::bench::{self, Throughput, Unit, Workload};
use manychain_host::target::Backend;
use serde::Serialize;
use std::process::ExitCode;
use std::time::Duration;

/// All measurements together aim at no more, which leaves time to compile the shaders.
const DEFAULT_SECONDS_IN_ALL: f64 = 60.0;
const DEFAULT_SECONDS_EACH: f64 = 3.0;
const MAX_SECONDS_EACH: f64 = 3600.0;

/// Measure the speed of each kernel on each device
#[derive(Args, Debug)]
pub struct BenchArgs {
    /// Roughly how long each measurement takes, warm-up included [default: 3, and 60 in all]
    #[arg(long, value_parser = positive)]
    seconds: Option<f64>,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
}

struct Device {
    name: String,
    kind: &'static str,
    backend: Result<Backend>,
}

#[derive(Serialize)]
struct Row<'a> {
    device: &'a str,
    kind: &'a str,
    workload: &'a str,
    unit: Unit,
    #[serde(flatten)]
    throughput: Option<Throughput>,
    error: Option<String>,
}

pub fn run(args: &BenchArgs) -> Result<ExitCode> {
    let (workloads, devices) = (
        [
            manychain_loops::workloads()?,
            manychain_posterior::workloads()?,
            manychain_spins::workloads()?,
        ]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>(),
        all_devices(),
    );
    let share = DEFAULT_SECONDS_IN_ALL / (workloads.len() * devices.len()) as f64;
    let seconds = args.seconds.unwrap_or(share.min(DEFAULT_SECONDS_EACH));
    let time = Duration::from_secs_f64(seconds.min(MAX_SECONDS_EACH));
    let width = workloads.iter().map(|workload| workload.name.len()).max();
    let show = |text: String| if args.json { Ok(()) } else { print(&text) };
    let mut rows = Vec::new();
    for device in &devices {
        show(format!("{}\n", device.name))?;
        for workload in &workloads {
            let row = measure(device, workload, time);
            show(row.line(width.unwrap_or(0)))?;
            rows.push(row);
        }
    }
    if args.json {
        print(&format!("{:#}\n", serde_json::json!(rows)))?;
    }
    Ok(ExitCode::from(u8::from(
        rows.iter().any(|row| row.error.is_some()),
    )))
}

fn all_devices() -> Vec<Device> {
    let cpu = Device {
        name: devices::cpu(),
        kind: "cpu",
        backend: Ok(Backend::Cpu(Precision::F32)),
    };
    let gpus = gpu::adapters().into_iter().map(|adapter| Device {
        name: adapter.to_string(),
        kind: if adapter.software { "software" } else { "gpu" },
        backend: adapter.open().map(Backend::Gpu),
    });
    std::iter::once(cpu).chain(gpus).collect()
}

fn measure<'a>(device: &'a Device, workload: &'a Workload, time: Duration) -> Row<'a> {
    let outcome = match &device.backend {
        Ok(backend) => workload
            .measure(backend, time)
            .map_err(|error| error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    Row {
        device: &device.name,
        kind: device.kind,
        workload: &workload.name,
        unit: workload.unit,
        throughput: outcome.as_ref().ok().copied(),
        error: outcome.err(),
    }
}

impl Row<'_> {
    fn line(&self, width: usize) -> String {
        let result = match self.throughput {
            Some(Throughput {
                chains, rate, busy, ..
            }) => {
                let unit: &str = self.unit.into();
                let busy =
                    busy.map_or(String::new(), |busy| format!(", {:.0}% busy", 100.0 * busy));
                format!(
                    "{chains:>6} chains  {:>10.3} million {unit}{busy}",
                    rate / 1e6
                )
            }
            None => format!("failed: {}", self.error.as_deref().unwrap_or_default()),
        };
        format!("  {:<width$}  {result}\n", self.workload)
    }
}
