//! Chooses where a run's chains go.

#![deny(missing_docs)]

use super::{Hardware, Options, Race};
use crate::target::{Backend, Target};
use manychain_base::variable::Precision;
use manychain_base::{Error, Result};
use manychain_gpu as gpu;
use std::collections::HashSet;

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

pub fn insists_on_gpu(options: &Options) -> bool {
    options.backend == BackendChoice::Gpu || options.device.is_some()
}

/// The devices for a run in this precision, and why it is the CPU if a GPU would have been better.
fn choose(
    options: &Options,
    race: &Race,
    precision: Precision,
) -> Result<(Vec<Backend>, Option<String>)> {
    let cpu = vec![Backend::Cpu(precision)];
    let cpu_only = match (options.backend, precision) {
        (BackendChoice::Cpu, _) => Some("--backend cpu"),
        (_, Precision::F64) if !race.target.has_double_shaders() => Some("--precision f64"),
        _ => None,
    };
    if insists_on_gpu(options) {
        if let Some(flag) = cpu_only {
            let other = (options.device.as_ref()).map_or("--backend gpu", |_| "--device");
            return Err(Error::Input(format!(
                "{flag} runs on the CPU, and {other} asks for a GPU. Leave one of them out"
            )));
        }
        let devices = open(options)?;
        let lacking = || {
            Error::Input(format!(
                "this needs f64, which {} lacks. Use --backend cpu",
                names(&devices).1
            ))
        };
        return Ok((in_precision(&devices, precision).ok_or_else(lacking)?, None));
    }
    if cpu_only.is_some() || !race.is_open() {
        return Ok((cpu, None));
    }
    let (mut failures, survey) = (Vec::new(), options.resources.survey());
    for adapter in survey.adapters.iter().filter(|adapter| !adapter.software) {
        if !race.prefers_gpu(adapter.capacity(), precision)?.0 {
            return Ok((cpu, None));
        }
        match (options.resources.open(adapter))
            .map(|gpu| in_precision(&[Backend::Gpu(gpu)], precision))
        {
            Ok(Some(devices)) => return Ok((devices, None)),
            Ok(None) => failures.push(format!("{} has no f64", adapter.name)),
            Err(error) => failures.push(error.to_string()),
        }
    }
    let cause = match failures.is_empty() {
        true => survey.lack_of("hardware GPU"),
        false => failures.join("; "),
    };
    let is_missed = options
        .chains
        .is_none_or(|chains| chains >= super::race::GPU_MIN_CHAINS)
        && precision == Precision::F32;
    Ok((
        cpu,
        (is_missed || !failures.is_empty()).then(|| format!("Running on the CPU: {cause}.")),
    ))
}

/// The same GPUs in this precision, if they all have it.
fn in_precision(devices: &[Backend], precision: Precision) -> Option<Vec<Backend>> {
    let convert = |device: &Backend| match (device, precision) {
        (Backend::Gpu(gpu), Precision::F64) => Some(Backend::Gpu(gpu.in_double()?.into())),
        _ => Some(device.clone()),
    };
    devices.iter().map(convert).collect()
}

/// Opens the GPUs that the user asked for.
fn open(options: &Options) -> Result<Vec<Backend>> {
    let survey = options.resources.survey();
    let mut adapters = match options.device.as_deref() {
        None => vec![survey.find(None)?],
        Some(all) if all.eq_ignore_ascii_case("all") => {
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
        Some(list) => (list.split(',').map(|one| survey.find(Some(one)))).collect::<Result<_>>()?,
    };
    if options.resources.is_shared() {
        // The runs of a batch have consecutive seeds, so they take the devices in turn.
        adapters = vec![adapters.remove((options.seed % adapters.len() as u64) as usize)];
    }
    let open = |adapter: &gpu::Adapter| options.resources.open(adapter).map(Backend::Gpu);
    adapters.iter().map(open).collect()
}

/// Opens the GPUs again after a failure, if they still pass their check.
pub fn reopen(failed: &[Backend], options: &Options) -> Option<Vec<Backend>> {
    for device in failed {
        if let Backend::Gpu(gpu) = device {
            options.resources.distrust(gpu);
        }
    }
    let precision = failed[0].precision();
    let devices = in_precision(&open(options).ok()?, precision)?;
    let is_acceptable = insists_on_gpu(options) || Hardware::of(&devices[0]) == Hardware::Gpu;
    is_acceptable.then_some(devices)
}

/// The devices for a target that may need f64, or the CPU, and any remark on them.
pub fn for_target(
    target: &dyn Target,
    options: &Options,
    race: &Race,
) -> Result<(Vec<Backend>, Option<String>)> {
    let cause = match insists_on_gpu(options) {
        true => target.needs_double_on_gpu(),
        false => target.needs_double(),
    };
    let Some(cause) = cause else {
        return choose(options, race, options.precision.unwrap_or(Precision::F32));
    };
    let (needs_cpu, is_single) = (
        !target.has_double_shaders(),
        options.precision == Some(Precision::F32),
    );
    if needs_cpu && (insists_on_gpu(options) || is_single) {
        return Err(Error::Input(format!(
            "this runs only on the CPU in f64: {cause}. Leave out --backend, --device and \
             --precision"
        )));
    } else if is_single {
        return Err(Error::Input(format!(
            "this runs only in f64: {cause}. Leave out --precision"
        )));
    }
    let devices = if needs_cpu {
        vec![Backend::Cpu(Precision::F64)]
    } else {
        choose(options, race, Precision::F64)?.0
    };
    let remark = format!(
        "Running on the {} in f64: {cause}.",
        names(&devices).0.to_uppercase()
    );
    Ok((devices, Some(remark)))
}

/// Where a run goes on that has turned out to need f64. It stays on GPUs that have it, if the user
/// asked for them or they are still sooner.
pub fn for_double(devices: &[Backend], options: &Options, race: &Race) -> Result<Vec<Backend>> {
    let stays = match &devices[0] {
        _ if !race.target.has_double_shaders() => false,
        Backend::Gpu(gpu) => {
            insists_on_gpu(options) || race.prefers_gpu(gpu.capacity(), Precision::F64)?.0
        }
        Backend::Cpu(_) => false,
    };
    Ok(in_precision(devices, Precision::F64)
        .filter(|_| stays)
        .unwrap_or(vec![Backend::Cpu(Precision::F64)]))
}

/// The summary's `backend` and `device`.
pub fn names(devices: &[Backend]) -> (&'static str, String) {
    let kind = match devices[0] {
        Backend::Cpu(_) => "cpu",
        Backend::Gpu(_) => "gpu",
    };
    (
        kind,
        Vec::from_iter(devices.iter().map(Backend::name)).join(" + "),
    )
}
