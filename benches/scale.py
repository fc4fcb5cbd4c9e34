"""How time and memory grow with chains, rows, threads and the length of a run, on the CPU.

Seconds are those of the whole process: CPU seconds on one thread, and wall seconds where threads
or checkpoints are compared. Memory is the peak resident size.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import timing

LOGISTIC = """
data { int N; matrix[N, 4] x; array[N] int y; }
parameters { vector[4] beta; }
model { y ~ bernoulli_logit(x * beta); }
"""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float
    summary: dict[str, Any]


def cost(binary: Path, folder: Path, job: str) -> Cost:
    flags = f"--backend cpu --seed 1 --quiet --overwrite -o {folder}/run"
    started = time.perf_counter()
    child = subprocess.Popen([binary, *job.split(), *flags.split()], stdout=subprocess.DEVNULL)
    _, status, use = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{job} failed")
    wall, summary = time.perf_counter() - started, (folder / "run/summary.json").read_text()
    return Cost(wall, use.ru_utime + use.ru_stime, use.ru_maxrss / 1024, json.loads(summary))


def regression(folder: Path, rows: int) -> str:
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, 4)).round(4)
    y = (x.sum(axis=1) / 2 + random.logistic(size=rows) > 0).astype(int)
    (folder / "logistic.stan").write_text(LOGISTIC)
    (folder / "rows.json").write_text(json.dumps({"N": rows, "x": x.tolist(), "y": y.tolist()}))
    return f"sample {folder}/logistic.stan --data {folder}/rows.json"


def report(binary: Path, shared: Path, folder: Path, parts: list[str]) -> None:
    jobs = {p.name: f"sample {p.program} --data {p.data}" for p in timing.five_models(shared)}
    # This comes first: a child's peak starts from that of this process, which the rows raise.
    if "memory" in parts:
        for name, job in jobs.items():
            print(f"{name:14} {cost(binary, folder, job).megabytes:6.0f} MB by default")
        for job, flag, length in [
            (jobs["radon"] + " --draws 100", "--warmup", 2000),
            (jobs["radon"], "--draws", 8000),
            ("spins --lattice 72x72", "--sweeps", 4000),
        ]:
            runs = [cost(binary, folder, f"{job} {flag} {n * length}") for n in [1, 10]]
            short, long = (f"{run.megabytes:.0f} MB" for run in runs)
            print(f"{flag} {length}: {short}, and {long} at ten times the length")
    if "chains" in parts:
        for chains in [1000, 10_000, 100_000]:
            job = f"{jobs['garch']} --threads 1 --warmup 40 --draws 20 --chains {chains}"
            run = cost(binary, folder, job)
            each = 1e9 * run.cpu / run.summary["work"]["gradients"]
            print(f"{chains:9,} chains {run.cpu:7.2f} s {each:7.0f} ns a gradient")
    if "rows" in parts:
        for rows in [10_000, 100_000, 1_000_000]:
            job = f"{regression(folder, rows)} --threads 1 --warmup 40 --draws 20 --precision f32"
            run = cost(binary, folder, job)
            each = 1e9 * run.cpu / run.summary["work"]["gradients"] / rows
            print(f"{rows:9,} rows {run.cpu:9.2f} s {each:7.2f} ns a row of a gradient")
    if "threads" in parts:
        for name, job in [
            ("radon", jobs["radon"]),
            ("wells", f"{jobs['wells']} --draws 2000"),
            ("election", jobs["election"]),
            ("spins", "spins --lattice 72x72 --chains 512 --sweeps 20000"),
        ]:
            one, two = (cost(binary, folder, f"{job} --threads {n}").wall for n in [1, 2])
            print(f"{name:14} {one:6.2f} s on one thread, {one / two:.2f} times as fast on two")
    if "checkpoints" in parts:
        job = f"{jobs['election']} --draws 1000 --max-time 60 --threads 1"
        seconds = cost(binary, folder, job).summary["seconds"]
        share = seconds["checkpoints"] / seconds["total"]
        print(f"Checkpoints took {share:.2%} of {seconds['total']:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("shared", type=Path, help="the folder of reference models and answers")
    parts = ["chains", "rows", "threads", "memory", "checkpoints"]
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report(args.binary, args.shared, Path(folder), args.parts)


if __name__ == "__main__":
    main()
