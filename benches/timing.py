"""What the benchmarks of Stan programs share: the models, and running both sides."""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

warnings.filterwarnings("ignore")

Array = Any
Result = TypeVar("Result")


@dataclass(frozen=True)
class Posterior:
    name: str
    program: Path
    data: Path
    # Each quantity's mean, sd and mcse_mean, from a long run of NUTS.
    reference: dict[str, dict[str, float]]


def five_models(shared: Path) -> list[Posterior]:
    data = {"wells": "wells_data", "radon": "radon_mn", "election": "election88"}
    return [
        Posterior(
            name,
            shared / f"peers/stan/{name}.stan",
            shared / f"reference/posteriordb/data/{data.get(name, name)}.json",
            json.loads((shared / f"reference/stan/{name}.json").read_text())["parameters"],
        )
        for name in ["eight_schools", "wells", "radon", "garch", "election"]
    ]


def one_core_arguments(description: str, patience: int) -> argparse.Namespace:
    """Reads the command line of a comparison with stanli, and keeps both sides to one core."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary", type=Path)
    parser.add_argument("shared", type=Path, help="the folder of reference models and answers")
    parser.add_argument("--posteriordb", type=Path, help="its folder posterior_database")
    parser.add_argument("--models", nargs="*")
    parser.add_argument("--patience", type=int, default=patience, help="CPU seconds for each")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    return parser.parse_args()


def cpu_seconds() -> float:
    """Of this process and its finished children."""
    uses = map(resource.getrusage, [resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN])
    return sum(use.ru_utime + use.ru_stime for use in uses)


def timed(work: Callable[[], Result]) -> tuple[Result, float, float]:
    """The result, with its wall and its CPU seconds."""
    wall, cpu = time.perf_counter(), cpu_seconds()
    result = work()
    return result, time.perf_counter() - wall, cpu_seconds() - cpu


def manychain(
    binary: Path, posterior: Posterior, folder: Path, flags: str
) -> tuple[dict[str, Any], float, float]:
    """A run's summary, with the wall and CPU seconds of its process."""
    command = [binary, "sample", posterior.program, "--data", posterior.data, "-o", folder]
    words = [*map(str, command), "--overwrite", "--quiet", "--json", *flags.split()]
    output, wall, cpu = timed(lambda: subprocess.check_output(words))
    return json.loads(output), wall, cpu


def stanli_model(posterior: Posterior) -> Any:
    import stanli

    data = json.loads(posterior.data.read_text())
    return stanli.Model(stan_file=str(posterior.program), data=data)


def stanli_default(
    posterior: Posterior, patience: int, digest: Callable[[Any], Result]
) -> tuple[Result | None, float]:
    """What `digest` makes of stanli's 4 x 1,000 draws, and their CPU seconds with compiling. There
    is no result if they take over `patience`."""

    def sample() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (patience, resource.RLIM_INFINITY))
        fit, _, seconds = timed(
            lambda: stanli_model(posterior).sample(parallel_chains=1, seed=1, refresh=0)
        )
        resource.setrlimit(resource.RLIMIT_CPU, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        writer.send((digest(fit), seconds))

    reader, writer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=sample)
    child.start()
    writer.close()
    try:
        result: tuple[Result | None, float] = reader.recv()
    except EOFError:
        result = None, float(patience)
    child.join()
    if (child.exitcode or 0) > 0:
        raise RuntimeError(f"stanli failed on {posterior.name}")
    return result


def ess_of_mean(draws: Array) -> float:
    import arviz

    return float(arviz.ess(draws, method="mean"))


def worst_error(posterior: Posterior, means: dict[str, tuple[float, float]]) -> float:
    """The largest distance of a (mean, mcse) from the reference, in combined standard errors."""
    return max(
        abs(means[name][0] - truth["mean"]) / float(np.hypot(means[name][1], truth["mcse_mean"]))
        for name, truth in posterior.reference.items()
        if name in means
    )


def geometric_mean(ratios: list[float]) -> float:
    return float(np.exp(np.mean(np.log(ratios))))
