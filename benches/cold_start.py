"""Gradients a chain from a cold start to low bias, on three targets of the Inference Gym.

The bias is the largest, over the quantities x, of (mean of x² − E x²)² / Var x², and is low under
0.01. The mean is over the last states of 4,096 chains after `--warmup N`, for a rising N. E x² is
the Gym's own. Var x² comes from a default run, which must agree with the Gym's means, or the exit
status is 1. It needs the package inference-gym, and GERMAN, the file german.data-numeric of the
UCI's Statlog (German Credit) data.
"""

import argparse
import importlib.util
import json
import runpy
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timing
import zarr
from timing import Array, Posterior

GERMAN_CREDIT = """
data { matrix[1000, 25] x; array[1000] int y; }
parameters { real<lower=0> global_scale; vector<lower=0>[25] local_scales; vector[25] unscaled_weights; }
model {
  global_scale ~ gamma(0.5, 0.5);
  local_scales ~ gamma(0.5, 0.5);
  unscaled_weights ~ std_normal();
  y ~ bernoulli_logit(x * (unscaled_weights .* local_scales * global_scale));
}"""
ITEM_RESPONSE = """
data { int N; array[N] int student, question, y; }
parameters { real mean_student_ability; vector[400] centered_student_ability; vector[100] question_difficulty; }
model {
  mean_student_ability ~ normal(0.75, 1);
  centered_student_ability ~ std_normal();
  question_difficulty ~ std_normal();
  y ~ bernoulli_logit(mean_student_ability + centered_student_ability[student] - question_difficulty[question]);
}"""
VOLATILITY = """
data { int T; vector[T] y; }
parameters {
  real<lower=-1, upper=1> persistence_of_volatility;
  real mean_log_volatility;
  real<lower=0> white_noise_shock_scale;
  vector[T] z;
}
transformed parameters {
  vector[T] log_volatility = white_noise_shock_scale * z;
  log_volatility[1] /= sqrt(1 - square(persistence_of_volatility));
  for (t in 2:T) log_volatility[t] += persistence_of_volatility * log_volatility[t - 1];
  log_volatility += mean_log_volatility;
}
model {
  (persistence_of_volatility + 1) / 2 ~ beta(20, 1.5);
  mean_log_volatility ~ cauchy(0, 5);
  white_noise_shock_scale ~ cauchy(0, 2);
  z ~ std_normal();
  y ~ normal(0, exp(log_volatility / 2));
}"""
WARM_UPS = [16, 24, 32, 48, 64, 96, 128, 192, 256]


@dataclass
class Target:
    program: str
    data: dict[str, Any]
    # The Gym's module of ground truth.
    truth: str
    # From arXiv 2601.16696, Table 1.
    laps: int
    # Shorter warm-ups than this take more gradients.
    least_warm_up: int = 0


def gym(module: str) -> dict[str, Any]:
    """Reads a module of arrays without importing the package, which needs TensorFlow."""
    spec = importlib.util.find_spec("inference_gym")
    assert spec and spec.origin, "pip install inference-gym"
    return runpy.run_path(str(Path(spec.origin).parent / f"{module}.py"))


def targets(german: Path) -> dict[str, Target]:
    table = np.loadtxt(german)
    x = (table[:, :24] - table[:, :24].mean(0)) / table[:, :24].std(0)
    credit = {"x": np.c_[x, np.ones(len(x))], "y": table[:, 24].astype(int) - 1}
    items = gym("internal/datasets/synthetic_item_response_theory")
    answers = {
        "N": len(items["CORRECT"]),
        "student": items["STUDENT_IDS"] + 1,
        "question": items["QUESTION_IDS"] + 1,
        "y": items["CORRECT"].astype(int),
    }
    returns = np.diff(np.log(gym("internal/datasets/sp500_closing_prices")["CLOSING_PRICES"]))
    series = {"T": len(returns), "y": returns - returns.mean()}
    return {
        "german_credit": Target(
            GERMAN_CREDIT, credit, "german_credit_numeric_sparse_logistic_regression", 300
        ),
        "item_response": Target(ITEM_RESPONSE, answers, "synthetic_item_response_theory", 185),
        "volatility": Target(VOLATILITY, series, "stochastic_volatility_log_sp500", 1325, 64),
    }


def measure(binary: Path, name: str, target: Target, folder: Path) -> bool:
    posterior = Posterior(name, folder / "model.stan", folder / "data.json", {})
    posterior.program.write_text(target.program)
    posterior.data.write_text(json.dumps(target.data, default=np.ndarray.tolist))
    truth = gym(f"targets/ground_truth/{target.truth}")
    variables = [key[9:-19].lower() for key in truth if key.endswith("_STANDARD_DEVIATION")]
    mean, sd, error = (
        np.concatenate([np.ravel(truth[f"IDENTITY_{each.upper()}_{figure}"]) for each in variables])
        for figure in ["MEAN", "STANDARD_DEVIATION", "MEAN_STANDARD_ERROR"]
    )

    def run(flags: str) -> tuple[dict[str, Any], float, Array, Array, Array]:
        flags += " --backend cpu --seed 1"
        summary, _, seconds = timing.manychain(binary, posterior, folder / "run", flags)
        rows = [
            (q["mean"], q["sd"], q["mcse"])
            for each in variables
            for q in summary["quantities"]
            if q["name"].partition("[")[0] == each
        ]
        means, sds, mcses = np.array(rows, dtype=float).T
        return summary, seconds, means, sds, mcses

    summary, seconds, means, _, mcses = run("--threads 1")
    worst = np.max(np.abs(means - mean) / np.hypot(mcses, error))
    print(
        f"{name}: {summary['verdict']} in {seconds:.1f} s and {summary['work']['gradients']}"
        f" gradients, with means within {worst:.1f} errors",
        flush=True,
    )
    # Student's t on 31 degrees of freedom passes 6 about once in a million.
    is_right = bool(summary["verdict"] == "converged" and worst < 6)
    draws = zarr.open_group(folder / "run/draws.zarr/posterior", mode="r")
    spread = np.concatenate([np.ravel(np.var(draws[each][...] ** 2, (0, 1))) for each in variables])
    for steps in (steps for steps in WARM_UPS if steps >= target.least_warm_up):
        summary, _, means, sds, _ = run(f"--chains 4096 --warmup {steps} --draws 1")
        bias = np.max((means**2 + sds**2 - mean**2 - sd**2) ** 2 / spread)
        gradients = summary["work"]["gradients"] / summary["chains"]
        print(f"  {gradients:6.0f} gradients a chain: {bias:.4f}. LAPS: {target.laps}", flush=True)
        if bias < 0.01:
            break
    return is_right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("german", type=Path)
    parser.add_argument("--models", nargs="*")
    args = parser.parse_args()
    status = 0
    for name, target in targets(args.german).items():
        if not args.models or name in args.models:
            with tempfile.TemporaryDirectory() as folder:
                status |= not measure(args.binary, name, target, Path(folder))
    return status


if __name__ == "__main__":
    sys.exit(main())
