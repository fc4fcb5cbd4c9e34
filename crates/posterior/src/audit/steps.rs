//! Tells a failure at a shader's bound on the steps of an ODE from one of the model's own.
//!
//! The model does not reject such a point. So where its density is high, the chains would sample a
//! posterior with a part cut off.

use crate::compiled::Compiled;
use manychain_base::Error;
use manychain_density::MAX_BOUNDED_STEPS;

/// For a point at which a shader has failed: the error that ends the run, if the bound is the cause.
pub fn beyond_bound(compiled: &Compiled, point: &[f64]) -> Option<Error> {
    let model = &compiled.model;
    let place = (model.explain)(&model.density.beyond_bound(point)?);
    Some(Error::TooLarge(format!(
        "a GPU cannot sample this posterior: {place}, and at points that matter the ODE is stiff, \
         or needs more than a shader's {MAX_BOUNDED_STEPS} steps. Use --backend cpu"
    )))
}
