//! Lists this machine's adapters, and picks one.

use super::check::{self, Finding};
use super::device::Gpu;
use crate::{Error, Result};
use serde::Serialize;
use std::sync::Arc;
use wgpu::{Backend, Backends, DeviceType, InstanceDescriptor, InstanceFlags};

/// A device as one graphics API offers it, not yet opened.
#[derive(Clone, Debug, Serialize)]
pub struct Adapter {
    /// Its place in [`adapters`].
    pub index: usize,
    pub name: String,
    pub api: &'static str,
    pub driver: String,
    /// A driver that runs shaders on the CPU. It serves tests, and is never the fastest choice.
    pub software: bool,
    #[serde(skip)]
    pub(super) handle: wgpu::Adapter,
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

/// Every adapter: discrete cards first, software drivers last. With no driver there are none.
pub fn adapters() -> Vec<Adapter> {
    let instance = wgpu::Instance::new(InstanceDescriptor {
        backends: Backends::PRIMARY,
        flags: InstanceFlags::empty(),
        ..InstanceDescriptor::new_without_display_handle()
    });
    let mut handles = pollster::block_on(instance.enumerate_adapters(Backends::PRIMARY));
    handles.sort_by_key(|handle| match handle.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu | DeviceType::Other => 2,
        DeviceType::Cpu => 3,
    });
    handles.into_iter().enumerate().map(describe).collect()
}

fn describe((index, handle): (usize, wgpu::Adapter)) -> Adapter {
    let info = handle.get_info();
    Adapter {
        index,
        api: match info.backend {
            Backend::Vulkan => "Vulkan",
            Backend::Metal => "Metal",
            Backend::Dx12 => "DX12",
            other => other.to_str(),
        },
        driver: (format!("{} {}", info.driver, info.driver_info).trim()).to_owned(),
        software: info.device_type == DeviceType::Cpu,
        name: info.name,
        handle,
    }
}

/// The adapter with this index, or the first with this in its name (in any case), or with no
/// choice the first of all.
pub fn find(choice: Option<&str>) -> Result<Adapter> {
    let adapters = adapters();
    if adapters.is_empty() {
        return Err(Error::Device(
            "no GPU was found: no Vulkan, Metal or DX12 driver offers an adapter".into(),
        ));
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
            .collect();
        Error::Input(format!(
            "no device matches `{choice}`; this machine has {}",
            known.join("; ")
        ))
    })
}

/// Opens the adapter that [`find`] picks.
pub fn open(choice: Option<&str>) -> Result<Arc<Gpu>> {
    find(choice)?.open()
}

impl std::fmt::Display for Adapter {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kind = if self.software {
            "software driver"
        } else {
            "hardware"
        };
        write!(out, "{}, {}, {kind}", self.name, self.api)
    }
}

impl Adapter {
    /// Opens the device, provided that it passes the known-answer check.
    pub fn open(&self) -> Result<Arc<Gpu>> {
        let (gpu, findings) = check::examine(Gpu::unchecked(self)?)?;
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
        Ok(check::examine(Gpu::unchecked(self)?)?.1)
    }
}
