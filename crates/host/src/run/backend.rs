//! Chooses where a run's chains go.

#![deny(missing_docs)]

use super::Options;
use crate::target::Backend;
use manychain_base::variable::Precision;
use manychain_base::{Error, Result};
use manychain_gpu as gpu;
use std::collections::HashSet;

/// Opening a GPU, checking it and compiling a shader take up to a second, in which a few cores do
/// this much work. It ignores the real number of cores, so that results do not depend on that.
const GPU_MIN_CORE_SECONDS: f64 = 4.0;

/// A GPU runs each chain more slowly than a CPU does, and wins only by their number.
const GPU_MIN_CHAINS: usize = 256;

manychain_base::choices! {
    /// Where chains should run.
    #[derive(Default)]
    pub enum BackendChoice {
        /// A hardware GPU if the job is large enough to be faster there, or else the CPU
        #[default]
        Auto,
        /// A GPU, even if it is a software driver
        Gpu,
        /// The CPU's vector lanes and threads
        Cpu,
    }
}

/// The kinds of device that call for different default plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hardware {
    /// The CPU's own SIMD kernels.
    Cpu,
    /// Shaders that run on the CPU, several times more slowly than its own kernels.
    SoftwareDriver,
    /// A hardware GPU.
    Gpu,
}

impl Hardware {
    /// The kind of this device.
    pub fn of(backend: &Backend) -> Hardware {
        match backend {
            Backend::Cpu(_) => Hardware::Cpu,
            Backend::Gpu(gpu) if gpu.is_software() => Hardware::SoftwareDriver,
            Backend::Gpu(_) => Hardware::Gpu,
        }
    }
}

pub fn insists_on_gpu(options: &Options) -> bool {
    options.backend == BackendChoice::Gpu || options.device.is_some()
}

/// The devices, and why it is the CPU if a GPU would have been better.
pub fn choose(options: &Options, core_seconds: f64) -> Result<(Vec<Backend>, Option<String>)> {
    let cpu = vec![Backend::Cpu(options.precision.unwrap_or(Precision::F32))];
    let cpu_only = match (options.backend, options.precision) {
        (BackendChoice::Cpu, _) => Some("--backend cpu"),
        (_, Some(Precision::F64)) => Some("--precision f64"),
        _ => None,
    };
    if insists_on_gpu(options) {
        let Some(flag) = cpu_only else {
            return Ok((open(options)?, None));
        };
        let other = (options.device.as_ref()).map_or("--backend gpu", |_| "--device");
        return Err(Error::Input(format!(
            "{flag} runs on the CPU, and {other} asks for a GPU. Leave one of them out"
        )));
    }
    let few_chains = options.chains.is_some_and(|chains| chains < GPU_MIN_CHAINS);
    if cpu_only.is_some() || few_chains || core_seconds < GPU_MIN_CORE_SECONDS {
        return Ok((cpu, None));
    }
    let mut failures = Vec::new();
    let survey = gpu::survey();
    for adapter in survey.adapters.iter().filter(|adapter| !adapter.software) {
        match adapter.open() {
            Ok(gpu) => return Ok((vec![Backend::Gpu(gpu)], None)),
            Err(error) => failures.push(error.to_string()),
        }
    }
    let cause = match failures.is_empty() {
        true => survey.lack_of("hardware GPU"),
        false => failures.join("; "),
    };
    Ok((cpu, Some(format!("Running on the CPU: {cause}."))))
}

/// Opens the GPUs that the user asked for.
fn open(options: &Options) -> Result<Vec<Backend>> {
    let adapters = match options.device.as_deref() {
        None => vec![gpu::find(None)?],
        Some(all) if all.eq_ignore_ascii_case("all") => {
            let survey = gpu::survey();
            let is_hardware = |each: &&gpu::Adapter| !each.software;
            let mut hardware = Vec::from_iter(survey.adapters.iter().filter(is_hardware).cloned());
            let Some(api) = hardware.first().map(|first| first.api) else {
                let cause = survey.lack_of("hardware GPU");
                return Err(Error::Device(format!("--device all: {cause}")));
            };
            // One card may be offered by several interfaces or drivers.
            hardware.retain(|adapter| adapter.api == api);
            let mut seen = HashSet::new();
            hardware.retain(|each| {
                each.pci_address.is_empty() || seen.insert(each.pci_address.clone())
            });
            hardware
        }
        Some(list) => (list.split(',').map(|one| gpu::find(Some(one)))).collect::<Result<_>>()?,
    };
    let open = |adapter: &gpu::Adapter| adapter.open().map(Backend::Gpu);
    adapters.iter().map(open).collect()
}

/// Opens the GPUs again after a failure, if they still pass their check.
pub fn reopen(options: &Options) -> Option<Vec<Backend>> {
    let devices = open(options).ok()?;
    let is_acceptable = insists_on_gpu(options) || Hardware::of(&devices[0]) == Hardware::Gpu;
    is_acceptable.then_some(devices)
}

/// The CPU in f64, for a target that needs it for the given cause.
pub fn double(options: &Options, cause: &str) -> Result<(Vec<Backend>, Option<String>)> {
    if insists_on_gpu(options) || options.precision == Some(Precision::F32) {
        return Err(Error::Input(format!(
            "this runs only on the CPU in f64: {cause}. Leave out --backend, --device and \
             --precision"
        )));
    }
    let remark = format!("Running on the CPU in f64: {cause}.");
    Ok((vec![Backend::Cpu(Precision::F64)], Some(remark)))
}

pub fn precision(backend: &Backend) -> Precision {
    match backend {
        Backend::Cpu(precision) => *precision,
        Backend::Gpu(_) => Precision::F32,
    }
}

/// The summary's `backend` and `device`.
pub fn names(devices: &[Backend]) -> (&'static str, String) {
    let name = |device: &Backend| match device {
        Backend::Cpu(_) => format!("{} CPU", std::env::consts::ARCH),
        Backend::Gpu(gpu) => gpu.name().to_owned(),
    };
    let kind = match devices[0] {
        Backend::Cpu(_) => "cpu",
        Backend::Gpu(_) => "gpu",
    };
    (kind, Vec::from_iter(devices.iter().map(name)).join(" + "))
}
