//! Readers of genomic files: loops, peaks, signal tracks and contact maps.

mod bigwig;
mod columns;
mod contacts;
mod features;
mod header;
mod layout;
mod signal;
mod split;
mod table;

pub use bigwig::is_bigwig;
pub use contacts::{MeasuredMap, read_contacts};
pub use features::{Features, Loop, Peak, Selection, read_features};
pub use signal::{read_bedgraph, read_bigwig};
pub use table::Table;
