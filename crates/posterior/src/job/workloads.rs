//! The models that `manychain bench` times.

use crate::{Posterior, Sampler, Settings};
use manychain_base::Result;
use manychain_base::input::Source;
use manychain_base::options::Scalar;
use manychain_host::bench::{Unit, Workload};
use manychain_stan as stan;

/// It draws its own data: 1,000 rows of 8 predictors.
const LOGISTIC: &str = "
transformed data {
  matrix[1000, 8] x;
  for (n in 1:1000) for (k in 1:8) x[n, k] = std_normal_rng();
  array[1000] int y = bernoulli_logit_rng(x * rep_vector(0.3, 8));
}
parameters { vector[8] beta; }
model { y ~ bernoulli_logit(x * beta); }";

const NORMAL: &str = "parameters { vector[100] x; } model { x ~ std_normal(); }";

pub fn workloads() -> Result<Vec<Workload>> {
    let logistic = "logistic regression, 1,000 rows of 8";
    let workload = |(sampler, name, text): (Sampler, &str, &str)| {
        let label = sampler.text().display().to_string();
        let (name, text) = (format!("{label}, {name}"), text.to_owned());
        let source = Source {
            name: name.clone(),
            text,
        };
        let model = stan::compile(source, None)?;
        let settings = Settings {
            sampler,
            warmup: Some(30),
            ..Settings::default()
        };
        let unit = match settings.transition(model.dimension)?.info().uses_gradient {
            true => Unit::Gradients,
            false => Unit::Moves,
        };
        let target = Box::new(Posterior::new(model, settings)?);
        Ok(Workload { name, unit, target })
    };
    let all = [
        (Sampler::Hmc, logistic, LOGISTIC),
        (Sampler::Hmc, "normal in 100 dimensions", NORMAL),
        (Sampler::Nuts, logistic, LOGISTIC),
        (Sampler::Metropolis, logistic, LOGISTIC),
    ];
    all.into_iter().map(workload).collect()
}
