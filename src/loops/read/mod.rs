//! Reads what biologists download: loops, peaks, signal tracks and contact maps.

mod columns;
mod contacts;
mod features;
mod signal;
mod table;

pub use contacts::{MeasuredMap, read_contacts};
pub use features::{Features, Loop, Peak, Selection, read_features};
pub use signal::{is_bigwig, read_bedgraph, read_bigwig};
pub use table::Table;
