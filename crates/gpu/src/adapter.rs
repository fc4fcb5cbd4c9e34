//! Lists this machine's adapters, and picks one.

use super::allocation::{self, Card};
use super::check::{self, Finding};
use super::device::{Capacity, Gpu};
use manychain_base::{Error, Result};
use serde::Serialize;
use std::sync::Arc;
use wgpu::{Backend, Backends, DeviceType, InstanceDescriptor, InstanceFlags, PowerPreference};

/// A device as one graphics API offers it, not yet opened.
#[derive(Clone, Debug, Serialize)]
pub struct Adapter {
    /// Its place in [`adapters`].
    pub index: usize,
    /// The product's name, as the driver gives it.
    pub name: String,
    /// `Vulkan`, `Metal` or `DX12`.
    pub api: &'static str,
    /// The driver's name and version.
    pub driver: String,
    /// A driver that runs shaders on the CPU. It serves tests, and is never the fastest choice.
    pub software: bool,
    /// As in `0000:01:00.0`, or empty.
    pub pci_address: String,
    /// As in `GPU-8932f937-…`, if the system gives one.
    pub uuid: Option<String>,
    #[serde(skip)]
    handle: wgpu::Adapter,
}

/// An adapter that this process may not use.
#[derive(Clone, Debug, Serialize)]
pub struct Withheld {
    /// The product's name.
    pub name: String,
    /// The setting that excludes it.
    pub cause: String,
}

/// What the drivers offer.
pub struct Survey {
    /// Discrete cards first, in the order of the allocation, and software drivers last.
    pub adapters: Vec<Adapter>,
    /// Those that a scheduler or an environment variable excludes.
    pub withheld: Vec<Withheld>,
}

impl Survey {
    /// As [`find`].
    pub fn find(&self, choice: Option<&str>) -> Result<Adapter> {
        let adapters = &self.adapters;
        if adapters.is_empty() {
            let cause = self.lack_of("GPU with a Vulkan, Metal or DX12 driver");
            return Err(Error::Device(cause));
        }
        let choice = choice.unwrap_or("0").trim();
        let is_chosen = |adapter: &&Adapter| match choice.parse::<usize>() {
            // A number past the last index is part of a name, as in "4090".
            Ok(index) if index < adapters.len() || choice.len() < 3 => adapter.index == index,
            _ => (adapter.name.to_lowercase()).contains(&choice.to_lowercase()),
        };
        adapters.iter().find(is_chosen).cloned().ok_or_else(|| {
            let known: Vec<String> = (adapters.iter())
                .map(|adapter| format!("{} = {}", adapter.index, adapter.name))
                .chain((!self.withheld.is_empty()).then(|| self.lack_of("GPU")))
                .collect();
            Error::Input(format!(
                "no device matches `{choice}`; this machine has {}",
                known.join("; ")
            ))
        })
    }

    /// A message that says why no `what` is available.
    pub fn lack_of(&self, what: &str) -> String {
        match (self.withheld.first(), std::env::var("WGPU_BACKEND")) {
            (Some(Withheld { name, cause }), _) => format!("{name} may not be used, as {cause}"),
            (_, Ok(backend)) => format!("no {what} was found with WGPU_BACKEND={backend}"),
            _ => format!("no {what} was found"),
        }
    }
}

/// Stops Mesa's device-selection layer from complaining on standard error that a machine has
/// no desktop session. Without one the layer has no display to select by.
///
/// # Safety
///
/// It sets an environment variable, so call it before any other thread starts.
pub unsafe fn quiet_drivers() {
    if cfg!(target_os = "linux") && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // SAFETY: the caller is the only thread.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
}

/// The adapters that this process may use, the best first. With no driver there are none.
pub fn adapters() -> Vec<Adapter> {
    survey().adapters
}

/// Lists the adapters, subject to a scheduler's allocation and to wgpu's environment variables.
pub fn survey() -> Survey {
    let descriptor = InstanceDescriptor {
        backends: Backends::PRIMARY,
        flags: InstanceFlags::empty(),
        ..InstanceDescriptor::new_without_display_handle()
    }
    .with_env();
    let backends = descriptor.backends;
    let handles = pollster::block_on(wgpu::Instance::new(descriptor).enumerate_adapters(backends));
    let (software, hardware): (Vec<_>, Vec<_>) =
        (handles.into_iter().map(describe)).partition(|adapter| adapter.software);
    let cards = Vec::from_iter(hardware.iter().map(|adapter| {
        let info = adapter.handle.get_info();
        Card {
            vendor: info.vendor,
            backend: info.backend,
            pci_address: info.device_pci_bus_id,
            uuid: adapter.uuid.clone(),
        }
    }));
    let places = allocation::places(&cards, &|name| std::env::var(name).ok());
    let all =
        (hardware.into_iter().zip(places)).chain(software.into_iter().map(|each| (each, Ok(0))));
    let wanted = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default();
    let saves_power = PowerPreference::from_env() == Some(PowerPreference::LowPower);
    let (mut ranked, mut withheld) = (Vec::new(), Vec::new());
    for (adapter, place) in all {
        let kind = match adapter.handle.get_info().device_type {
            DeviceType::IntegratedGpu if saves_power => 0,
            DeviceType::DiscreteGpu => 1,
            DeviceType::IntegratedGpu => 2,
            DeviceType::VirtualGpu | DeviceType::Other => 3,
            DeviceType::Cpu => 4,
        };
        let cause = match place {
            Ok(place) if adapter.name.to_lowercase().contains(&wanted.to_lowercase()) => {
                ranked.push(((kind, place), adapter));
                continue;
            }
            Ok(_) => format!("WGPU_ADAPTER_NAME={wanted} leaves it out"),
            Err(cause) => cause,
        };
        let name = adapter.name;
        withheld.push(Withheld { name, cause });
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let numbered = |(index, (_, adapter))| Adapter { index, ..adapter };
    Survey {
        adapters: ranked.into_iter().enumerate().map(numbered).collect(),
        withheld,
    }
}

fn describe(handle: wgpu::Adapter) -> Adapter {
    let info = handle.get_info();
    Adapter {
        index: 0,
        api: match info.backend {
            Backend::Vulkan => "Vulkan",
            Backend::Metal => "Metal",
            Backend::Dx12 => "DX12",
            other => other.to_str(),
        },
        driver: (format!("{} {}", info.driver, info.driver_info).trim()).to_owned(),
        software: info.device_type == DeviceType::Cpu,
        name: info.name,
        pci_address: info.device_pci_bus_id,
        uuid: allocation::uuid(&handle),
        handle,
    }
}

/// The adapter with this index, or the first with this in its name (in any case), or with no
/// choice the first of all.
pub fn find(choice: Option<&str>) -> Result<Adapter> {
    survey().find(choice)
}

/// Opens the adapter that [`find`] picks.
pub fn open(choice: Option<&str>) -> Result<Arc<Gpu>> {
    find(choice)?.open()
}

impl std::fmt::Display for Adapter {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kind = match self.software {
            true => "software driver",
            false => "hardware",
        };
        write!(out, "{}, {}, {kind}", self.name, self.api)
    }
}

impl Adapter {
    /// What plans for this device aim to fill.
    pub fn capacity(&self) -> Capacity {
        Capacity::of(self.handle.get_info().device_type)
    }

    /// Opens the device, provided that it passes the known-answer check.
    pub fn open(&self) -> Result<Arc<Gpu>> {
        let (gpu, findings) = check::run_all(Gpu::unchecked(&self.handle)?)?;
        let failures: Vec<String> = (findings.iter())
            .filter(|finding| !finding.passed)
            .map(|finding| format!("{}: {}", finding.name, finding.detail))
            .collect();
        if failures.is_empty() {
            return Ok(Arc::new(gpu));
        }
        Err(Error::Device(format!(
            "{} failed its known-answer check ({})",
            self.name,
            failures.join("; ")
        )))
    }

    /// Runs the known-answer check, and reports each part of it.
    pub fn check(&self) -> Result<Vec<Finding>> {
        Ok(check::run_all(Gpu::unchecked(&self.handle)?)?.1)
    }
}
