//! The work around a fit, against closed forms.

mod batch;
mod generate;
mod init;
mod many;
mod optimize;
mod thinning;

use crate::harness::{Finished, Test, finished, manychain};
use manychain::{Summary, Traces};
use serde_json::Value;
use tempfile::TempDir;

pub fn tests() -> Vec<Test> {
    let modules = [
        batch::tests(),
        generate::tests(),
        init::tests(),
        many::tests(),
        optimize::tests(),
        thinning::tests(),
    ];
    modules.into_iter().flatten().collect()
}

/// With a flat prior, `mu` is normal about the mean of `y`, with variance 1/N.
const MEAN: &str = "
data { int N; vector[N] y; real shift; }
parameters { real mu; }
model { y ~ normal(mu, 1); }
generated quantities {
  real next = normal_rng(mu + shift, 1);
  vector[N] log_lik;
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | mu, 1);
}";
const Y: [f64; 8] = [0.3, -1.2, 2.5, 0.9, 1.4, -0.4, 1.1, 3.4];

fn data(y: &[f64]) -> String {
    serde_json::json!({"N": y.len(), "y": y, "shift": 0}).to_string()
}

/// A folder to give commands in. It starts with `mean.stan` and `data.json`.
struct Place(TempDir);

impl Place {
    fn with(files: &[(&str, &str)]) -> Place {
        let place = Place(TempDir::new().unwrap());
        place.write("mean.stan", MEAN);
        place.write("data.json", &data(&Y));
        files
            .iter()
            .for_each(|(name, text)| place.write(name, text));
        place
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn give(&self, command: &str) -> Finished {
        finished(
            manychain()
                .current_dir(self.0.path())
                .args(command.split(' ')),
        )
    }

    fn json(&self, command: &str) -> Value {
        let outcome = self.give(&format!("{command} --json"));
        assert_eq!(outcome.status, Some(0), "{command}: {outcome:?}");
        serde_json::from_str(&outcome.stdout).unwrap()
    }

    fn summary(&self, command: &str) -> Summary {
        serde_json::from_value(self.json(command)).unwrap()
    }

    fn traces(&self, run: &str) -> Traces {
        manychain::read_traces(&self.0.path().join(run)).unwrap()
    }

    fn refuse(&self, command: &str, cause: &str) {
        let outcome = self.give(command);
        assert!(
            outcome.status == Some(2) && outcome.stderr.contains(cause),
            "{command}: {outcome:?}"
        );
    }
}

/// Checks the mean and the sd of a normal quantity.
fn assert_normal(summary: &Summary, name: &str, mean: f64, sd: f64) {
    let found = summary.quantity(name).unwrap();
    assert!(
        (found.mean.unwrap() - mean).abs() < 4.5 * found.mcse.unwrap(),
        "{found:?}"
    );
    // The sd of n effective draws is off by 1/√(2n). Those of the tails are the fewer.
    let error = (2.0 * found.ess_tail.unwrap().min(found.ess_bulk.unwrap())).powf(-0.5);
    assert!(
        (found.sd.unwrap() / sd - 1.0).abs() < 4.5 * error,
        "{found:?}"
    );
}
