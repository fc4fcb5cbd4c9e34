//! Estimates with their errors, and the verdict on a run.
//!
//! Chains fall into independent *groups*: chain `c` is in group `c % groups`. Means and their
//! errors stream from every chain ([`Moments`]). What needs whole traces is computed from the
//! stored ones ([`Profiler`]). `docs/diagnostics.md` has the definitions.

mod autocovariance;
mod ess;
mod groups;
mod mixing;
mod moments;
mod profile;
mod sort;
mod verdict;

pub use autocovariance::lagged_product;
pub(crate) use groups::mean;
pub use mixing::{are_separated, energy_mixing, few_stand_apart, has_latecomer};
pub use moments::{Estimate, Moments};
pub use profile::{Profile, Profiler, Scratch, TraceShape};
pub use verdict::{Evidence, Judgement, MIN_SNAPSHOTS, Scalar, Verdict, list_names};
