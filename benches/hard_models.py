"""CPU seconds of a default run beside stanli's 4 x 1,000 draws, on models that are slow for a
reason of their own: costly generated quantities, a large matrix, a horseshoe, and ODEs.

Each side has one core. Ours is the whole process, and stanli's is compiling and sampling. If stanli
uses up --patience, its time is a lower bound, marked >. For an ODE it also gives the microseconds of
a gradient: ours is the whole process over all its gradients, and stanli's is timed at our posterior
mean. The exit status is 1 if one of our runs has not converged, or differs from stanli's means.
"""

import re
import sys
import tempfile
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import timing
from timing import Posterior

CASES = ["poststratify", "wishart", "horseshoe", "population_ode"]
REFERENCE_ODES = {
    "lotka_volterra": "hudson_lynx_hare",
    "one_comp_mm_elim_abs": "one_comp_mm_elim_abs",
}
GRADIENTS = 1000
# The regularised horseshoe's likelihood is bounded in these, so they keep their Cauchy tails.
WITHOUT_A_MEAN = {"horseshoe": ("lambda", "tau")}


def means_of(fit: Any) -> dict[str, dict[str, float]]:
    return {
        name: {"mean": x.mean(), "mcse_mean": x.std() / np.sqrt(timing.ess_of_mean(x))}
        for name, x in zip(fit.names, np.moveaxis(fit.draws(), 2, 0), strict=True)
        if x.std() > 0
    }


def stanli_gradient_seconds(posterior: Posterior, summary: dict[str, Any]) -> float:
    model, values = timing.stanli_model(posterior), dict[str, Any]()
    text = re.sub("//.*", "", posterior.program.read_text())
    declared = re.findall(r"\w+", text.split("\nparameters {")[1].split("}")[0])
    for quantity in summary["quantities"]:
        name, bracket, _ = quantity["name"].partition("[")
        if name in declared:
            values[name] = (
                [*values.get(name, []), quantity["mean"]] if bracket else quantity["mean"]
            )
    point = model.unconstrain(values)
    seconds = timing.timed(lambda: [model.log_prob_grad(point) for _ in range(GRADIENTS)])[2]
    return seconds / GRADIENTS


def main() -> int:
    args = timing.one_core_arguments(__doc__, patience=300)
    hard = args.shared / "cases/hard"
    files = {name: (hard / f"{name}.stan", hard / f"{name}.json") for name in CASES}
    for name, data in REFERENCE_ODES.items() if args.posteriordb else []:
        program = args.posteriordb / f"models/stan/{name}.stan"
        files[name] = program, args.shared / f"reference/posteriordb/data/{data}.json"
    status = 0
    for name in args.models or files:
        posterior = Posterior(name, *files[name], {})
        with tempfile.TemporaryDirectory() as folder:
            flags = "--backend cpu --threads 1 --seed 1"
            summary, _, ours = timing.manychain(args.binary, posterior, Path(folder), flags)
        reference, theirs = timing.stanli_default(posterior, args.patience, means_of)
        line = f"{name:22} {ours:7.2f} s  stanli {'' if reference else '>'}{theirs:.2f} s"
        is_right = summary["verdict"] == "converged"
        if reference:
            means = {
                q["name"]: (q["mean"], q["mcse"])
                for q in summary["quantities"]
                if not q["name"].startswith(WITHOUT_A_MEAN.get(name, ()))
            }
            error = timing.worst_error(Posterior(name, *files[name], reference), means)
            is_right &= error < max(4.5, -NormalDist().inv_cdf(0.0005 / len(reference)))
            line += f", means within {error:.1f} errors"
        if name not in CASES[:3]:
            each = ours / summary["work"]["gradients"]
            other = stanli_gradient_seconds(posterior, summary)
            line += f"; a gradient {each * 1e6:.1f} us, stanli {other * 1e6:.1f} us"
        status |= not is_right
        print(line + "  WRONG" * (not is_right), flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
