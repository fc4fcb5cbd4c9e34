//! Devices, buffers, bounded dispatch and the self-check. Nothing here knows any target.
//!
//! Drivers truncate long loops, kill slow work and optimise checks away, all without an error. So a
//! [`Gpu`] exists only once it has passed a known-answer check, work goes out in short submissions,
//! and a [`Job`] returns data only after a completion check of every dispatch.
//!
//! ```no_run
//! # fn main() -> manychain_base::Result<()> {
//! const SOURCE: &str = "
//!     @group(0) @binding(0) var<uniform> rounds: u32;
//!     @group(0) @binding(1) var<storage, read_write> totals: array<u32>;
//!
//!     @compute @workgroup_size(WORKGROUP)
//!     fn count(@builtin(global_invocation_id) id: vec3u) {
//!         if id.x >= job.chains { return; }
//!         for (var i = 0u; i < rounds; i++) { totals[id.x] += 1u; }
//!         record_completion(id.x);
//!     }";
//! let gpu = manychain_gpu::open(None)?;
//! let totals = gpu.per_chain::<u32>("the totals", 1, 4096)?;
//! let mut job = gpu.compile("counter", SOURCE)?.bind(4096, &[("totals", totals.raw())])?;
//! let mut left = 1_000_000;
//! while left > 0 {
//!     let rounds = job.budget().min(left);
//!     job.queue("count", &rounds, rounds)?;
//!     left -= rounds;
//! }
//! assert_eq!(job.read(&totals)?[0], 1_000_000);
//! # Ok(()) }
//! ```

#![deny(missing_docs)]

mod adapter;
mod allocation;
mod batch;
mod buffer;
mod cache;
mod check;
mod device;
mod job;
mod kernel;
mod merge;
mod pace;
mod readback;
mod shader;
mod timing;
mod uniform;

pub use adapter::{Adapter, Survey, Withheld, adapters, find, open, quiet_drivers, survey};
pub use batch::{BatchCounts, Region};
pub use buffer::Buffer;
pub use check::Finding;
pub use device::{Capacity, Gpu};
pub use job::{Job, Traffic};
pub use kernel::{Kernel, WORKGROUP, whole_source};
pub use pace::MIN_BUDGET;
pub use readback::Reading;
pub use uniform::{Field, Uniform};
