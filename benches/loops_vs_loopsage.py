"""Times `manychain loops` beside LoopSage, each on one core, and checks that they agree.

    pip install -r benches/requirements-loopsage.txt
    pip install --no-deps pyLoopSage==1.1.7
    python benches/loops_vs_loopsage.py BINARY BEDPE

BEDPE holds the GM12878 CTCF ChIA-PET loops of hg19 chr22 (GEO GSM1872886). Both sides make the
same moves at temperature 1, for the same number of steps. Times are CPU seconds: for manychain
those of the whole process, less those of a run of one step, which reads the same input (neither
side makes a contact map); for LoopSage those of its compiled kernel. The sides take turns, and each
keeps its best round. The exit status is 1 if they disagree, if a ratio misses its target, or if
the cost of a move grows with the number of extruders.
"""

import argparse
import contextlib
import importlib
import io
import json
import logging
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROUNDS = 3


@dataclass(frozen=True)
class Case:
    start: int
    end: int
    beads: int
    extruders: int
    steps: int
    peer_chains: int
    our_chains: int
    target: int

    @property
    def moves_per_chain(self) -> int:
        return 2 * self.extruders * self.steps


CASES = [
    Case(26_250_000, 27_250_000, 250, 39, 4000, 8, 1024, 100),
    Case(17_000_000, 30_000_000, 2000, 200, 1000, 3, 1024, 300),
]


@dataclass(frozen=True)
class Round:
    moves_per_second: float
    mean_length: float
    error: float


def loopsage(bedpe: Path, case: Case) -> Callable[[], float]:
    """Returns a function that runs one fresh chain, and gives its last mean loop length."""
    reader = importlib.import_module("loopsage.preproc")
    kernel = importlib.import_module("loopsage.stochastic_simulation")
    beads, extruders = case.beads, case.extruders
    left, right, links, pairs, facts = reader.binding_vectors_from_bedpe(
        str(bedpe),
        beads,
        "chr22",
        [case.start, case.end],
        smooth=True,
        smooth_sigma=max(1.5, beads / 300),
        contrastive=False,
    )
    folding = -beads / extruders / math.log(beads / extruders)
    binding = -2 * beads / facts["n_loops"]

    def chain(steps: int = case.steps) -> float:
        # It records after the steps that `every` divides, so the last record is 20 steps early.
        every, burn_in, temperature, exclusion = 20, 0, 1.0, 1e4
        with contextlib.redirect_stdout(io.StringIO()):
            lefts, rights, *_ = kernel.run_simulation(
                *(beads, steps, every, burn_in, temperature, temperature),
                *(folding, 0.0, binding, exclusion, extruders, 0, left, right),
                "Metropolis",
                J=links,
                J_loss=pairs,
            )
        return float((rights[:, -1] - lefts[:, -1]).mean())

    chain(20)  # Compiles the kernel.
    return chain


def peer_round(chain: Callable[[], float], case: Case) -> tuple[float, list[float]]:
    started = time.process_time()
    lengths = [chain() for _ in range(case.peer_chains)]
    seconds = time.process_time() - started
    return case.peer_chains * case.moves_per_chain / seconds, lengths


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def our_round(binary: Path, bedpe: Path, case: Case) -> Round:
    def run(steps: int) -> tuple[float, str]:
        flags = (
            f"--region chr22:{case.start}-{case.end} --beads {case.beads} "
            f"--extruders {case.extruders} --temperature 1 --steps {steps} --burn-in 0 "
            f"--every {min(steps, 200)} --chains {case.our_chains} "
            "--backend cpu --threads 1 --no-maps --quiet --json"
        )
        with tempfile.TemporaryDirectory() as folder:
            before = children_seconds()
            command = [str(binary), "loops", str(bedpe), "-o", folder, *flags.split()]
            printed = subprocess.check_output(command, text=True)
            return children_seconds() - before, printed

    overhead, _ = run(1)
    seconds, printed = run(case.steps)
    summary = json.loads(printed)
    length = next(q for q in summary["quantities"] if q["name"] == "mean_loop_length")
    rate = summary["work"]["moves"] / (seconds - overhead)
    return Round(rate, length["final_mean"], length["final_se"])


def compare(binary: Path, bedpe: Path, case: Case) -> bool:
    chain = loopsage(bedpe, case)
    peer_rate, peer_lengths, ours = 0.0, [], []
    for _ in range(ROUNDS):
        rate, lengths = peer_round(chain, case)
        peer_rate = max(peer_rate, rate)
        peer_lengths += lengths
        ours.append(our_round(binary, bedpe, case))
    best = max(ours, key=lambda each: each.moves_per_second)
    # Our many chains measure the spread between chains better than LoopSage's few.
    peer_error = best.error * math.sqrt(case.our_chains / len(peer_lengths))
    peer_length = statistics.fmean(peer_lengths)
    gap = abs(best.mean_length - peer_length) / math.hypot(best.error, peer_error)
    ratio = best.moves_per_second / peer_rate
    print(
        f"{case.beads} beads, {case.extruders} extruders\n"
        f"  manychain {best.moves_per_second / 1e6:8.2f} million moves/s, "
        f"mean loop length {best.mean_length:.3f} ± {best.error:.3f}\n"
        f"  LoopSage  {peer_rate / 1e6:8.2f} million moves/s, "
        f"mean loop length {peer_length:.3f} ± {peer_error:.3f}\n"
        f"  ratio {ratio:.0f} (target {case.target}); the lengths "
        f"{'agree' if gap < 4 else 'DISAGREE'}: {gap:.1f} standard errors apart",
        flush=True,
    )
    return gap < 4 and ratio >= case.target


def cost_is_flat(binary: Path, bedpe: Path) -> bool:
    """Times a move among few and among many extruders, over the same number of moves."""
    costs = []
    for extruders in (30, 300, 1000):
        steps = 200 * 3000 // extruders
        case = Case(17_000_000, 30_000_000, 3000, extruders, steps, 0, 128, 0)
        rounds = [our_round(binary, bedpe, case) for _ in range(ROUNDS)]
        costs.append(1e9 / max(each.moves_per_second for each in rounds))
        print(f"3000 beads, {extruders} extruders: {costs[-1]:.1f} ns a move")
    # A scan over the extruders would make it 33 times dearer. Crowding changes it a little.
    return costs[-1] < 1.5 * costs[0]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("binary", type=Path)
    parser.add_argument("bedpe", type=Path)
    arguments = parser.parse_args()
    for library in ("OMP", "OPENBLAS", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["MPLBACKEND"] = "Agg"
    logging.disable(logging.CRITICAL)
    binary = arguments.binary.resolve()
    met = [compare(binary, arguments.bedpe, case) for case in CASES]
    met.append(cost_is_flat(binary, arguments.bedpe))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
