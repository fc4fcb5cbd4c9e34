"""Effective draws a second of sampling, beside stanli, BlackJAX's ChEES and NumPyro's NUTS.

A sampler's rate is its worst parameter's: the smaller of the ESS of x and of (x - mean)^2, by
ArviZ's estimator. Warm-up and compilation are left out. On the CPU each side has one core, and
seconds are CPU seconds. With --gpu they are wall seconds, and stanli has four cores. Each side
keeps its median seed. A run whose means are more than 5 standard errors off is marked, and
counts only if no seed is right; if it is ours the exit status is 1.
"""

import argparse
import json
import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import timing
from timing import Array, Posterior

# Draws of each chain: some seconds of work for the slower side.
STANLI_DRAWS = {"eight_schools": 10_000, "wells": 600, "election": 250}
MANY_DRAWS = {"eight_schools": 2000, "election": 150}
Sampled = tuple[list[str], Array, float]


def parameter_names(posterior: Posterior) -> list[str]:
    block = re.search(
        r"^parameters {(.*?)^}", posterior.program.read_text(), re.DOTALL | re.MULTILINE
    )
    variables = re.findall(r"(\w+);", block[1]) if block else []
    return [name for name in posterior.reference if name.split("[")[0] in variables]


def ours(args: argparse.Namespace, posterior: Posterior, seed: int) -> Sampled:
    import zarr

    draws = 128 if args.gpu else MANY_DRAWS.get(posterior.name, 500)
    place = "--backend gpu" if args.gpu else "--backend cpu --threads 1"
    with tempfile.TemporaryDirectory() as folder:
        flags = f"{place} --seed {seed} --draws {draws}"
        summary, wall, cpu = timing.manychain(args.binary, posterior, Path(folder), flags)
        names = parameter_names(posterior)
        variables = dict.fromkeys(name.split("[")[0] for name in names)
        arrays = [zarr.open_array(f"{folder}/draws.zarr/posterior/{name}") for name in variables]
        values = np.dstack([np.asarray(array, np.float64) for array in arrays])
    # If only some chains were stored, they took their share of the time.
    seconds = summary["seconds"]["sampling"] * len(values) / summary["chains"]
    return names, values, seconds * (1 if args.gpu else cpu / wall)


def stanli(args: argparse.Namespace, posterior: Posterior, seed: int) -> Sampled:
    import stanli

    model = stanli.Model(
        stan_file=str(posterior.program), data=json.loads(posterior.data.read_text())
    )
    run = partial(
        model.sample, chains=4, parallel_chains=4 if args.gpu else 1, seed=seed, refresh=0
    )
    if posterior.name == "election":
        run = partial(run, warmup=300)
    warm_up = timing.timed(lambda: run(samples=1))
    fit, *whole = timing.timed(lambda: run(samples=STANLI_DRAWS.get(posterior.name, 2500)))
    names = parameter_names(posterior)
    values = fit.draws()[..., [list(fit.names).index(name) for name in names]]
    return names, values, whole[0] - warm_up[1] if args.gpu else whole[1] - warm_up[2]


def jax(peer: str, args: argparse.Namespace, posterior: Posterior, seed: int) -> Sampled:
    import jax_peers

    chains, draws = (2048, 64) if args.gpu else (64, MANY_DRAWS.get(posterior.name, 500))
    data = json.loads(posterior.data.read_text())
    values, wall, cpu = jax_peers.sample(peer, posterior.name, data, chains, draws, seed)
    return parameter_names(posterior), values, wall if args.gpu else cpu


SAMPLERS: dict[str, Callable[[argparse.Namespace, Posterior, int], Sampled]] = {
    "manychain": ours,
    "stanli": stanli,
    "chees": partial(jax, "chees"),
    "numpyro": partial(jax, "numpyro"),
}


def rate(posterior: Posterior, sampled: Sampled) -> tuple[float, bool]:
    """The ESS a second, and whether the means are right."""
    names, values, seconds = sampled
    means, least = {}, np.inf
    for name, x in zip(names, np.moveaxis(values, 2, 0), strict=True):
        ess = timing.ess_of_mean(x)
        means[name] = (x.mean(), x.std() / np.sqrt(ess))
        least = min(least, ess, timing.ess_of_mean(np.square(x - x.mean())))
    return least / seconds, timing.worst_error(posterior, means) < 5


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("shared", type=Path, help="the folder of reference models and answers")
    parser.add_argument("--peers", nargs="*", default=["stanli", "chees"], choices=SAMPLERS)
    parser.add_argument("--models", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--gpu", action="store_true")
    args = parser.parse_args()
    if not args.gpu:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    ratios: dict[str, list[float]] = {peer: [] for peer in args.peers}
    status = 0
    for posterior in timing.five_models(args.shared):
        if args.models and posterior.name not in args.models:
            continue
        rates = {}
        for sampler in ["manychain", *args.peers]:
            seeds = range(1, args.seeds + 1)
            runs = [rate(posterior, SAMPLERS[sampler](args, posterior, seed)) for seed in seeds]
            right = [figure for figure, is_right in runs if is_right]
            rates[sampler] = statistics.median(right or [figure for figure, _ in runs])
            line = f"{posterior.name:14} {sampler:10} {rates[sampler]:12,.1f} ESS/s"
            if sampler in ratios:
                ratios[sampler].append(rates["manychain"] / rates[sampler])
                line += f" {ratios[sampler][-1]:8.1f}x"
            elif len(right) < len(runs):
                status = 1
            print(line + f"  {len(runs) - len(right)} WRONG" * (len(right) < len(runs)), flush=True)
    for peer, figures in ratios.items():
        mean = timing.geometric_mean(figures)
        print(f"Against {peer}: geometric mean {mean:.1f}x, least {min(figures):.1f}x")
    return status


if __name__ == "__main__":
    sys.exit(main())
