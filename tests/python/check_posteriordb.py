"""Compares `manychain log-density` with stanli on every posterior of posteriordb.

usage: check_posteriordb.py MANYCHAIN POSTERIOR_DATABASE [--gpu] [--only REGEX]

POSTERIOR_DATABASE is the folder of that name in a checkout of stan-dev/posteriordb. Needs the
packages stanli and numpy. At seeded random points, gradients and differences in the log density
must agree to a share of the gradient's norm: 1e-8 in f64 (1e-6 with an ODE, where both solvers
run at tolerance 1e-10), and 1e-3 in f32.
"""

import argparse
import json
import re
import resource
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np
import stanli
from numpy.typing import NDArray

POINTS = 4
# Points are drawn within this distance of zero. Later ones serve where the model rejects.
RADII = [1.0] * 8 + [0.3] * 8 + [0.03] * 8 + [2.0] * 40
# The last resort is a point near zero with one coordinate this far out.
FAR = 6.0
EXECUTORS = {
    "reference": [],
    "cpu f64": ["--backend", "cpu", "--precision", "f64"],
    "gpu f32": ["--backend", "gpu"],
}
DOUBLE, ODE, SINGLE = 1e-8, 1e-6, 1e-3

Numbers: TypeAlias = NDArray[np.float64]


@dataclass
class Result:
    """`fault` is empty if the program passed. `oracle` is false if stanli could not run it."""

    fault: str = ""
    oracle: bool = True
    errors: dict[str, float] = field(default_factory=dict)
    seconds: float = float("nan")
    cpu_only: bool = False


def tighten_solvers(program: str) -> str:
    """Gives each call of an ODE solver the tolerance 1e-10."""
    text, done = "", 0
    for call in re.finditer(r"\b(integrate_ode\w*|ode_(?:rk45|bdf|adams|ckrk))(_tol)?\(", program):
        depth, ends = 1, []
        for at in range(call.end(), len(program)):
            depth += (program[at] in "([{") - (program[at] in ")]}")
            if depth == 0 or (depth == 1 and program[at] == ","):
                ends.append(at)
            if depth == 0:
                break
        # The old names take the controls last, and the new ones after the times.
        is_old = call[1].startswith("integrate")
        name, before = (call[1], ends[6]) if is_old else (call[1] + "_tol", ends[3])
        text += program[done : call.start()] + name + program[call.end() - 1 : before]
        text += ", 1e-10, 1e-10, 10000000"
        done = ends[-1] if is_old else ends[6 if call[2] else 3]
    return text + program[done:]


def stanli_points(program: Path, data: Path | None) -> tuple[Numbers, Numbers, Numbers]:
    """Points at which stanli is finite and steady, with its log densities and gradients.

    Where eigenvalues coincide to rounding, a change in the point's last digits moves the gradient
    by more than the tolerance. No two programs could agree there.
    """
    model = stanli.Model(stan_file=str(program), data=data and str(data))
    random = np.random.default_rng(1)
    points, values, gradients = [], [], []
    size = model.n_unconstrained
    for nth, radius in enumerate(RADII + [0.3] * 64):
        point = random.uniform(-radius, radius, size)
        if nth >= len(RADII):
            point[nth % min(size, 8)] += FAR
        # Single precision holds these exactly, so every executor sees the same point.
        point = point.astype(np.float32).astype(np.float64)
        try:
            value, gradient = model.log_prob_grad(point)
            _, nudged = model.log_prob_grad(point * (1 + 1e-14))
        except RuntimeError:
            continue
        wobble = np.linalg.norm(nudged - gradient) / max(float(np.linalg.norm(gradient)), 1.0)
        if np.isfinite(value) and wobble < DOUBLE / 10:
            points.append(point)
            values.append(value)
            gradients.append(np.array(gradient))
        if len(points) == POINTS:
            return np.array(points), np.array(values), np.array(gradients)
    raise RuntimeError("it is not finite and steady at enough points")


def child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def log_density(
    binary: str, program: Path, data: Path | None, points: list[list[float]], flags: list[str]
) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(points, file)
        file.flush()
        command = [binary, "log-density", str(program), "--at", file.name, *flags]
        command += ["--data", str(data)] if data else []
        return subprocess.run(command, capture_output=True, text=True, check=False)


def discrepancy(output: str, values: Numbers, gradients: Numbers) -> float:
    """The worst error of a gradient or of a difference in log density, over the gradient's norm."""
    found = json.loads(output)
    our_values = np.array([one["log_density"] for one in found], dtype=np.float64)
    our_gradients = np.array([one["gradient"] for one in found], dtype=np.float64)
    norms = np.maximum(np.linalg.norm(gradients, axis=1), 1.0)
    offsets = our_values - values
    of_values = np.abs(offsets - offsets[norms.argmin()]) / norms
    of_gradients = np.linalg.norm(our_gradients - gradients, axis=1) / norms
    return float(np.max([of_values, of_gradients]))


def compare(binary: str, program: Path, data: Path | None, gpu: bool) -> Result:
    text = program.read_text(errors="replace")
    tight = tighten_solvers(text)
    if tight == text:
        return compare_as_given(binary, program, data, gpu, DOUBLE)
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / program.name
        copy.write_text(tight)
        return compare_as_given(binary, copy, data, gpu, ODE)


def compare_as_given(
    binary: str, program: Path, data: Path | None, gpu: bool, tolerance: float
) -> Result:
    result = Result()
    try:
        points, values, gradients = stanli_points(program, data)
    except (RuntimeError, ValueError) as error:
        result.oracle = False
        result.fault = "stanli: " + " ".join(str(error).split())[:160]
    before = child_seconds()
    compiled = log_density(binary, program, data, [], [])
    result.seconds = child_seconds() - before
    if compiled.returncode != 0:
        result.fault = " ".join(compiled.stderr.strip().splitlines()[:2]) or "killed"
    if result.fault:
        return result
    for name, flags in EXECUTORS.items():
        single = name.endswith("f32")
        if single and not gpu:
            continue
        run = log_density(binary, program, data, points.tolist(), flags)
        if single and run.returncode == 2 and "runs on the CPU" in run.stderr:
            result.cpu_only = True
        elif run.returncode != 0:
            result.fault = f"{name}: {run.stderr.strip()[:200]}"
        else:
            worst = result.errors[name] = discrepancy(run.stdout, values, gradients)
            if not worst <= (SINGLE if single else tolerance):
                result.fault = f"{name} disagrees"
    return result


def show(name: str, result: Result) -> None:
    errors = "  ".join(f"{key} {error:.0e}" for key, error in result.errors.items())
    place = "  CPU only" if result.cpu_only else ""
    verdict = f"  FAILED: {result.fault}" if result.fault else ""
    print(f"{name:62} {result.seconds:6.2f} s  {errors}{place}{verdict}", flush=True)


def data_file(database: Path, name: str, scratch: Path) -> Path | None:
    plain = database / "data" / "data" / f"{name}.json"
    packed = plain.with_suffix(".json.zip")
    if plain.exists():
        return plain
    if zipfile.is_zipfile(packed):
        return Path(zipfile.ZipFile(packed).extract(plain.name, scratch))
    return None


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("binary")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gpu", action="store_true", help="check the WGSL executor too")
    parser.add_argument("--only", default="", type=re.compile, help="a pattern for the names")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments(__doc__)
    results = []
    for path in sorted((arguments.folder / "posteriors").glob("*.json")):
        if not arguments.only.search(path.stem):
            continue
        posterior = json.loads(path.read_text())
        with tempfile.TemporaryDirectory() as scratch:
            data = data_file(arguments.folder, posterior["data_name"], Path(scratch))
            if data is None:
                print(f"{path.stem:62} has no data here")
                continue
            program = arguments.folder / "models" / "stan" / f"{posterior['model_name']}.stan"
            results.append(compare(arguments.binary, program, data, arguments.gpu))
        show(path.stem, results[-1])
    passed = sum(not result.fault for result in results)
    quick = sum(result.seconds < 1 for result in results)
    print(f"{passed} of {len(results)} match stanli; {quick} compile in under 1 s of CPU time")
    return int(not results or passed < len(results))


if __name__ == "__main__":
    sys.exit(main())
