//! Work that fits one Stan program to many data sets.

mod batch;
mod calibration;
mod folds;
mod many;

pub use calibration::{CalibrateOptions, Calibration, Ranks};
pub use folds::{CrossValidateOptions, CrossValidation};
pub use many::{DataSet, DataSetOptions, Origin, folder_names};
