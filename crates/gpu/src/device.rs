//! An opened device, and the guard that turns its failures into errors.

use crate::batch::{Member, locked};
use manychain_base::{Error, Result};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use wgpu::{DeviceType, ErrorFilter, Features};

/// A submission aims at 50 ms, but a driver may compile the shader inside the first.
const TIMEOUT: Duration = Duration::from_secs(300);

/// An opened device. A clone is another handle to the same one.
#[derive(Clone)]
pub struct Gpu {
    /// What the driver reports about the device.
    pub info: wgpu::AdapterInfo,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    pub(super) limits: wgpu::Limits,
    pub(super) loop_cap: Option<u32>,
    pub(super) timestamps: Option<Arc<Timestamps>>,
    pub(super) sources: Option<std::sync::mpsc::Sender<(String, String)>>,
    /// The folder for compiled pipelines, if they are kept.
    pub(super) cache: Option<PathBuf>,
    /// Its place among the runs that share the device, if any do.
    pub(super) member: Option<Arc<Member>>,
    capacity: Capacity,
    is_double: bool,
    /// The first asynchronous error. Every later call fails with it.
    fault: Arc<OnceLock<String>>,
    /// wgpu decides which bytes a submission must clear, and only later takes the writes that go
    /// ahead of it. A write from another thread between the two would be cleared, so they take turns.
    turn: Arc<Mutex<()>>,
}

/// How much parallel work a device needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// About how many invocations keep it busy.
    pub invocations: usize,
    /// The fewest and the most invocations of a workgroup whose members cooperate.
    pub workgroup: [usize; 2],
}

impl Capacity {
    /// A discrete card. WebGPU guarantees workgroups of 256.
    pub const CARD: Capacity = Capacity {
        invocations: 1 << 17,
        workgroup: [32, 256],
    };
    /// A GPU that is part of the processor.
    pub const INTEGRATED: Capacity = Capacity {
        invocations: 1 << 14,
        ..Capacity::CARD
    };
    /// A software driver runs the same forms of kernel, one CPU vector wide.
    pub const SOFTWARE: Capacity = Capacity {
        invocations: 1 << 9,
        workgroup: [8, 8],
    };

    pub(super) fn of(kind: DeviceType) -> Capacity {
        match kind {
            DeviceType::Cpu => Capacity::SOFTWARE,
            DeviceType::IntegratedGpu => Capacity::INTEGRATED,
            _ => Capacity::CARD,
        }
    }
}

/// WGSL has no exp or log in f64. Ours need the bits of their argument.
pub(super) const DOUBLE: Features = Features::SHADER_F64.union(Features::SHADER_INT64);

pub(super) const MAX_STAMPS: u32 = wgpu::QUERY_SET_MAX_QUERIES;

/// The timestamp queries of a timed device: two for each compute pass.
pub(super) struct Timestamps {
    pub queries: wgpu::QuerySet,
    pub used: AtomicU32,
}

impl Timestamps {
    /// The queries for the start and the end of the next pass, if any are left.
    pub fn next_pass(&self) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        let first = self.used.fetch_add(2, Relaxed);
        (first < MAX_STAMPS).then_some(wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        })
    }
}

/// `MANYCHAIN_CACHE`, where an empty value turns the cache off, or else the user's cache folder.
fn cache_folder() -> Option<PathBuf> {
    match std::env::var_os("MANYCHAIN_CACHE") {
        Some(folder) => (!folder.is_empty()).then(|| folder.into()),
        None => Some(dirs::cache_dir()?.join("manychain")),
    }
}

impl Gpu {
    /// Opens the device with those of the optional features that it has. No kernel requires one.
    pub(super) fn unchecked(adapter: &wgpu::Adapter) -> Result<Gpu> {
        let info = adapter.get_info();
        let limits = adapter.limits();
        let request = adapter.request_device(&wgpu::DeviceDescriptor {
            required_limits: limits.clone(),
            required_features: adapter.features()
                & (Features::TIMESTAMP_QUERY | Features::PIPELINE_CACHE | DOUBLE),
            ..Default::default()
        });
        let (device, queue) = pollster::block_on(request).map_err(|error| {
            Error::Device(format!("{} could not be opened: {error}", info.name))
        })?;
        let fault = Arc::new(OnceLock::new());
        let (on_error, on_loss) = (fault.clone(), fault.clone());
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            on_error.get_or_init(|| error.to_string());
        }));
        device.set_device_lost_callback(move |reason, message| {
            on_loss.get_or_init(|| format!("the device was lost ({reason:?}) {message}"));
        });
        Ok(Gpu {
            cache: cache_folder().filter(|_| info.device_type != DeviceType::Cpu),
            capacity: Capacity::of(info.device_type),
            is_double: false,
            info,
            device,
            queue,
            limits,
            loop_cap: None,
            timestamps: None,
            sources: None,
            member: None,
            fault,
            turn: Arc::default(),
        })
    }

    /// The product's name.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// Whether the driver runs shaders on the CPU.
    pub fn is_software(&self) -> bool {
        self.info.device_type == DeviceType::Cpu
    }

    /// What plans for this device aim to fill.
    pub fn capacity(&self) -> Capacity {
        self.capacity
    }

    /// A handle that is planned for as another kind of device would be.
    pub fn with_capacity(&self, capacity: Capacity) -> Gpu {
        Gpu {
            capacity,
            ..self.clone()
        }
    }

    /// A handle that keeps its compiled pipelines in this folder.
    pub fn caching_in(&self, folder: &Path) -> Gpu {
        Gpu {
            cache: Some(folder.to_owned()),
            ..self.clone()
        }
    }

    /// Whether both are handles to one opened device.
    pub fn is_same(&self, other: &Gpu) -> bool {
        Arc::ptr_eq(&self.fault, &other.fault)
    }

    /// Whether densities are to be computed in f64.
    pub fn is_double(&self) -> bool {
        self.is_double
    }

    /// A handle that computes densities in f64, if the device can.
    pub fn in_double(&self) -> Option<Gpu> {
        let is_double = self.device.features().contains(DOUBLE);
        is_double.then(|| Gpu {
            is_double,
            ..self.clone()
        })
    }

    /// The number of loop iterations after which this driver silently ends an invocation's
    /// loops, if it has one.
    pub fn loop_cap(&self) -> Option<u32> {
        self.loop_cap
    }

    /// Destroys the device. All later work on it fails, as if it had been lost.
    pub fn close(&self) {
        self.device.destroy();
    }

    pub(super) fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::Device(format!("{}: {cause}", self.name()))
    }

    /// Runs calls into wgpu, which reports failure by callback or by panic.
    pub(super) fn try_call<T>(&self, calls: impl FnOnce() -> T) -> Result<T> {
        let filters = [
            ErrorFilter::Validation,
            ErrorFilter::Internal,
            ErrorFilter::OutOfMemory,
        ];
        let scopes = filters.map(|filter| self.device.push_error_scope(filter));
        let outcome = catch_unwind(AssertUnwindSafe(calls));
        let errors: Vec<wgpu::Error> = (scopes.into_iter().rev())
            .filter_map(|scope| pollster::block_on(scope.pop()))
            .collect();
        match (self.fault.get(), errors.first(), outcome) {
            (Some(fault), ..) => Err(self.failure(fault)),
            (_, Some(wgpu::Error::OutOfMemory { .. }), _) => {
                Err(self.failure("out of memory; ask for fewer chains"))
            }
            (_, Some(error), _) => Err(self.failure(error)),
            (_, _, Err(panic)) => {
                let message = panic.downcast_ref::<String>().map(String::as_str);
                let message = message.unwrap_or("the driver failed");
                Err(self.failure(self.fault.get_or_init(|| message.to_owned())))
            }
            (_, _, Ok(value)) => Ok(value),
        }
    }

    pub(super) fn submit(
        &self,
        record: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<wgpu::SubmissionIndex> {
        let index = self.try_call(|| {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            record(&mut encoder);
            let commands = encoder.finish();
            let _turn = locked(&self.turn);
            self.queue.submit([commands])
        })?;
        index.ok_or_else(|| self.failure("a submission was refused"))
    }

    /// It takes effect ahead of the next submission.
    pub(super) fn write_bytes(
        &self,
        buffer: &wgpu::Buffer,
        start: u64,
        bytes: &[u8],
    ) -> Result<()> {
        let _turn = locked(&self.turn);
        self.try_call(|| self.queue.write_buffer(buffer, start, bytes))
    }

    pub(super) fn wait(&self, submission: wgpu::SubmissionIndex) -> Result<()> {
        let until_done = wgpu::PollType::Wait {
            submission_index: Some(submission),
            timeout: Some(TIMEOUT),
        };
        match self.try_call(|| self.device.poll(until_done))? {
            Ok(_) => Ok(()),
            Err(error) => Err(self.failure(format!("the device does not answer: {error}"))),
        }
    }
}
