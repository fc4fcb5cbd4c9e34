"""CPU seconds from a Stan file to a converged run with an ESS of 1,000, beside stanli.

For manychain that is its whole process: compiling, sampling, diagnostics and the run folder. For
stanli it is starting Python, compiling, warm-up, and the share of its sampling after which every
quantity first has a bulk ESS of 1,000 and an R-hat below 1.01. Its diagnostics are free. Each side
has one core. If stanli uses up --patience, its time is a lower bound, marked >. The exit status is
1 if one of our runs has not converged or is wrong.
"""

import json
import multiprocessing
import resource
import signal
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path

import arviz
import numpy as np
import timing
from timing import Array, Posterior

TARGET_ESS = 1000
MOST_DRAWS = 16_000


def reference_posteriors(shared: Path, posteriordb: Path) -> list[Posterior]:
    def posterior(path: Path) -> Posterior:
        data, model = path.stem.split("-")
        entry = json.loads((posteriordb / f"posteriors/{data}-{model}.json").read_text())
        return Posterior(
            path.stem,
            posteriordb / f"models/stan/{entry['model_name']}.stan",
            shared / f"reference/posteriordb/data/{entry['data_name']}.json",
            json.loads(path.read_text())["parameters"],
        )

    paths = (shared / "reference/posteriordb/reference").glob("*.json")
    return [posterior(path) for path in sorted(paths)]


def draws_needed(values: Array) -> int | None:
    quantities = [x for x in np.moveaxis(values, 2, 0) if x.std() > 0]
    quantities.sort(key=arviz.ess)
    length = values.shape[1]
    for draws in [round(length / 1.15**k) for k in reversed(range(16))]:
        prefixes = (x[:, :draws] for x in quantities)
        if all(arviz.ess(x) >= TARGET_ESS and arviz.rhat(x) < 1.01 for x in prefixes):
            return int(draws)
    return None


def stanli_seconds(posterior: Posterior, patience: int) -> tuple[float, bool]:
    """The time, and whether it is only a lower bound."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.Process(target=time_stanli, args=(posterior, patience, writer))
    child.start()
    child.join()
    if child.exitcode not in (0, -signal.SIGKILL):
        raise RuntimeError(f"stanli failed on {posterior.name}")
    seconds = float(patience)
    while reader.poll():
        seconds = reader.recv()
    return seconds, child.exitcode != 0


def time_stanli(posterior: Posterior, patience: int, bounds: Connection) -> None:
    """Sends ever higher bounds. If it never gets there, the last is its longest attempt."""
    import stanli

    resource.setrlimit(resource.RLIMIT_CPU, (patience, patience))

    def compile() -> stanli.Model:
        data = json.loads(posterior.data.read_text())
        return stanli.Model(stan_file=str(posterior.program), data=data)

    def run(draws: int) -> tuple[Array, float, float]:
        settings = {"chains": 4, "parallel_chains": 1, "seed": 1, "refresh": 0}
        return timing.timed(lambda: model.sample(samples=draws, **settings))

    start = timing.timed(lambda: subprocess.check_call([sys.executable, "-c", "import stanli"]))[2]
    model, _, compiling = timing.timed(compile)
    warm_up, draws = run(1)[2], 1000
    bounds.send(start + compiling + warm_up)
    while True:
        fit, _, whole = run(draws)
        kept = [at for at, name in enumerate(fit.names) if name in posterior.reference]
        needed = draws_needed(fit.draws()[..., kept])
        bounds.send(start + compiling + warm_up + (whole - warm_up) * (needed or draws) / draws)
        if needed or draws == MOST_DRAWS:
            return
        draws *= 2


def main() -> int:
    args = timing.one_core_arguments(__doc__, patience=600)
    posteriors = timing.five_models(args.shared)
    if args.posteriordb:
        posteriors = reference_posteriors(args.shared, args.posteriordb)
    ratios, status = [], 0
    for posterior in posteriors:
        if args.models and posterior.name not in args.models:
            continue
        with tempfile.TemporaryDirectory() as folder:
            flags = f"--backend cpu --threads 1 --seed 1 --target-ess {TARGET_ESS}"
            summary, _, ours = timing.manychain(args.binary, posterior, Path(folder), flags)
        means = {q["name"]: (q["mean"], q["mcse"]) for q in summary["quantities"]}
        is_right = summary["verdict"] == "converged" and timing.worst_error(posterior, means) < 4.5
        status |= not is_right
        theirs, is_bound = stanli_seconds(posterior, args.patience)
        ratios.append(theirs / ours)
        line = f"{posterior.name:48} {ours:8.3f} s  stanli {theirs:8.3f} s {ratios[-1]:7.1f}x"
        line += " >" * is_bound
        print(line + "  WRONG" * (not is_right), flush=True)
    print(
        f"Faster on {sum(ratio > 1 for ratio in ratios)} of {len(ratios)}: geometric mean "
        f"{timing.geometric_mean(ratios):.1f}x, least {min(ratios):.1f}x"
    )
    return status


if __name__ == "__main__":
    sys.exit(main())
