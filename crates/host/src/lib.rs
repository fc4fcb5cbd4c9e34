//! Runs any [`target::Target`], diagnoses its draws, stores them and reports them.

pub mod bench;
pub mod export;
pub mod foreign;
pub mod job;
pub mod progress;
pub mod report;
pub mod run;
pub mod stats;
pub mod store;
pub mod table;
pub mod target;
