"""Times `manychain spins` beside dwave-samplers and OpenJij, each on one core.

    pip install -r benches/requirements-spins.txt
    python benches/spins_vs_annealers.py BINARY FOLDER [--tune]

FOLDER holds G1.txt and G11.txt of the G-set. The peers anneal through temperatures tuned for each
graph, and `--tune` repeats that search. manychain uses its default temperatures.

Times are CPU seconds: for a peer those of its `sample` call, and for manychain those of the whole
process, which also reads the file and writes the run folder. The solvers take turns, and each keeps
its fastest round. The time to the record is that of enough replicas to reach it with probability
0.99, from the hits of all rounds. manychain is charged for whole groups of 64 replicas. Every cut
that a solver reports as its best is counted again here. The exit status is 1 if a ratio misses
its target.
"""

import argparse
import csv
import importlib
import itertools
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROUNDS = 3
FLIPS_TARGET = 20
TIME_TARGET = 10
GROUP = 64
# Attempted flips in one round.
PEER_FLIPS = 4e8
OUR_FLIPS = 2e9


@dataclass(frozen=True)
class Cooling:
    sweeps: int
    hot_beta: float
    cold_beta: float
    # How the temperature falls: geometric, or for dwave-samplers also linear.
    steps: str

    def betas(self) -> list[float]:
        """One for each sweep, in equal steps of temperature."""
        hot, cold = 1 / self.hot_beta, 1 / self.cold_beta
        step = (cold - hot) / (self.sweeps - 1)
        return [1 / (hot + nth * step) for nth in range(self.sweeps)]


@dataclass(frozen=True)
class Case:
    name: str
    record: int
    our_sweeps: int
    dwave: Cooling
    openjij: Cooling
    # The values that --tune tries: sweeps, hot beta, cold beta.
    grid: tuple[list[int], list[float], list[float]]


CASES = [
    Case(
        "G1",
        11624,
        our_sweeps=250,
        dwave=Cooling(500, 0.2, 4.0, "linear"),
        openjij=Cooling(1500, 0.2, 4.0, "geometric"),
        grid=([500, 1500], [0.2, 0.25], [1.0, 2.0, 4.0]),
    ),
    Case(
        "G11",
        564,
        our_sweeps=1500,
        dwave=Cooling(3000, 1.0, 4.0, "linear"),
        # The best geometric cooling of dwave-samplers, which makes the same moves.
        openjij=Cooling(3000, 1.0, 5.0, "geometric"),
        grid=([3000, 10_000], [1.0, 1.3], [4.0, 5.0]),
    ),
]


class Graph:
    def __init__(self, path: Path) -> None:
        header, *lines = path.read_text().splitlines()
        self.path = path
        self.nodes = int(header.split()[0])
        rows = (map(int, line.split()) for line in lines)
        self.edges = {(first, second): weight for first, second, weight in rows}

    def cut(self, sides: Mapping[int, int]) -> int:
        return sum(w for (i, j), w in self.edges.items() if sides[i] != sides[j])


@dataclass(frozen=True)
class Round:
    seconds: float
    replicas: int
    flips: int
    hits: int


@dataclass(frozen=True)
class Score:
    flips_per_second: float
    seconds_to_record: float
    hits: int
    replicas: int

    @staticmethod
    def of(rounds: list[Round], at_a_time: int) -> "Score":
        fastest = min(rounds, key=lambda each: each.seconds / each.flips)
        hits = sum(each.hits for each in rounds)
        replicas = sum(each.replicas for each in rounds)
        seconds = math.inf
        if hits:
            needed = math.log(0.01) / math.log1p(-min(hits / replicas, 0.99))
            charged = needed if at_a_time == 1 else math.ceil(needed / GROUP) * GROUP
            seconds = charged * fastest.seconds / fastest.replicas
        return Score(fastest.flips / fastest.seconds, seconds, hits, replicas)

    def __str__(self) -> str:
        return (
            f"{self.flips_per_second / 1e6:7.0f} million flips/s, "
            f"{1000 * self.seconds_to_record:7.1f} ms to the record "
            f"({self.hits} hits in {self.replicas} replicas)"
        )


def peer_round(peer: str, cooling: Cooling, graph: Graph, record: int, seed: int) -> Round:
    model = importlib.import_module("dimod").BQM({}, graph.edges, 0, "SPIN")
    replicas = math.ceil(PEER_FLIPS / graph.nodes / cooling.sweeps)
    hot, cold = cooling.hot_beta, cooling.cold_beta
    if peer == "dwave-samplers":
        sampler = importlib.import_module("dwave.samplers").SimulatedAnnealingSampler()
        sample = partial(sampler.sample, beta_range=(hot, cold))
        if cooling.steps == "linear":
            betas = cooling.betas()
            sample = partial(sampler.sample, beta_schedule_type="custom", beta_schedule=betas)
    else:
        sampler = importlib.import_module("openjij").SASampler()
        sample = partial(sampler.sample, beta_min=hot, beta_max=cold)
    started = time.process_time()
    result = sample(model, num_reads=replicas, num_sweeps=cooling.sweeps, seed=seed)
    seconds = time.process_time() - started
    total = sum(graph.edges.values())
    cuts = [round((total - energy) / 2) for energy in result.record.energy]
    assert len(cuts) == replicas and max(cuts) == graph.cut(result.first.sample)
    flips = replicas * cooling.sweeps * graph.nodes
    return Round(seconds, replicas, flips, sum(cut >= record for cut in cuts))


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def our_round(binary: Path, sweeps: int, graph: Graph, record: int, seed: int) -> Round:
    replicas = GROUP * math.ceil(OUR_FLIPS / graph.nodes / sweeps / GROUP)
    flags = f"--sweeps {sweeps} --chains {replicas} --seed {seed} --backend cpu --threads 1"
    with tempfile.TemporaryDirectory() as folder:
        command = [str(binary), "spins", str(graph.path), "-o", folder, *flags.split()]
        before = children_seconds()
        printed = subprocess.check_output([*command, "--quiet", "--json"])
        seconds = children_seconds() - before
        with Path(folder, "best_states.csv").open() as file:
            rows = csv.DictReader(file)
            sides = {int(row["variable"]): int(row["state_1"]) for row in rows}
    summary = json.loads(printed)
    best = summary["best"]
    assert best["objective"] == graph.cut(sides)
    hits = best["hits"] if best["objective"] >= record else 0
    return Round(seconds, replicas, summary["work"]["moves"], hits)


def compare(binary: Path, graph: Graph, case: Case) -> bool:
    solvers: dict[str, Callable[[Graph, int, int], Round]] = {
        "manychain": partial(our_round, binary, case.our_sweeps),
        "dwave-samplers": partial(peer_round, "dwave-samplers", case.dwave),
        "OpenJij": partial(peer_round, "OpenJij", case.openjij),
    }
    rounds: dict[str, list[Round]] = {name: [] for name in solvers}
    for seed, (name, solve) in itertools.product(range(1, ROUNDS + 1), solvers.items()):
        rounds[name].append(solve(graph, case.record, seed))
    ours = Score.of(rounds.pop("manychain"), GROUP)
    peers = {name: Score.of(each, 1) for name, each in rounds.items()}
    print(case.name)
    for name, score in {"manychain": ours, **peers}.items():
        print(f"  {name:15}{score}")
    flips = ours.flips_per_second / max(p.flips_per_second for p in peers.values())
    sooner = min(p.seconds_to_record for p in peers.values()) / ours.seconds_to_record
    print(
        f"  {flips:.1f} times the flips (target {FLIPS_TARGET}), "
        f"{sooner:.1f} times less time (target {TIME_TARGET})",
        flush=True,
    )
    return flips >= FLIPS_TARGET and sooner >= TIME_TARGET


def tune(graph: Graph, case: Case) -> None:
    """Keeps the better half of the settings after each round, and prints the last few."""
    kinds = {"dwave-samplers": ["geometric", "linear"], "OpenJij": ["geometric"]}
    for peer, steps in kinds.items():
        grid = itertools.product(*case.grid, steps)
        tried: dict[Cooling, list[Round]] = {Cooling(*point): [] for point in grid}
        seeds = itertools.count(ROUNDS + 1)
        while len(tried) > 1:
            for cooling, rounds in tried.items():
                rounds.append(peer_round(peer, cooling, graph, case.record, next(seeds)))
            scores = {cooling: Score.of(rounds, 1) for cooling, rounds in tried.items()}
            ranked = sorted(scores.items(), key=lambda pair: pair[1].seconds_to_record)
            tried = {cooling: tried[cooling] for cooling, _ in ranked[: len(ranked) // 2]}
        for cooling, score in ranked:
            print(case.name, peer, cooling, score, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tune", action="store_true")
    arguments = parser.parse_args()
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    met = True
    for case in CASES:
        graph = Graph(arguments.folder / f"{case.name}.txt")
        if arguments.tune:
            tune(graph, case)
        else:
            met &= compare(arguments.binary.resolve(), graph, case)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
