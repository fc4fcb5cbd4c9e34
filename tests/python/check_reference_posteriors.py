"""Samples each posterior that has reference draws, with default settings, and compares.

usage: check_reference_posteriors.py MANYCHAIN DATABASE SUMMARIES [--only REGEX] [-- FLAG...]

SUMMARIES holds one NAME.json for each posterior, with the `mean`, `sd` and `mcse_mean` of each of
its `parameters`. A run matches if its verdict is `converged`, every mean is within 4.5 combined
standard errors, and every sd is within 10%. It prints a table in Markdown.
"""

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from check_posteriordb import child_seconds, data_file


def check(arguments: argparse.Namespace, path: Path) -> tuple[bool, str]:
    """Prints a row. Returns whether the run matches, and its precision."""
    reference = json.loads(path.read_text())
    program = arguments.database / "models" / "stan" / f"{reference['model']}.stan"
    with tempfile.TemporaryDirectory() as scratch:
        data = data_file(arguments.database, reference["data"], Path(scratch))
        command = [arguments.binary, "sample", program, "--data", data, "--seed", "1", "--json"]
        command += ["-o", Path(scratch) / "run", *arguments.flags]
        before = child_seconds()
        run = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        seconds = child_seconds() - before
    if run.returncode != 0:
        print(f"| {path.stem} | FAILED: {run.stderr.strip()[-200:]!r} |", flush=True)
        return False, ""
    summary = json.loads(run.stdout)
    found = {one["name"]: one for one in summary["quantities"]}
    score = spread = 0.0
    for name, theirs in reference["parameters"].items():
        ours = found[name]
        error = math.hypot(ours["mcse"], theirs["mcse_mean"])
        score = max(score, abs(ours["mean"] - theirs["mean"]) / error)
        spread = max(spread, abs(ours["sd"] / theirs["sd"] - 1))
    matches = summary["verdict"] == "converged" and score < 4.5 and spread < 0.1
    kinds = [problem["kind"] for problem in summary["problems"]]
    fault = "" if matches else f" FAILED: {summary['verdict']} {kinds}"
    place = f"{summary['backend']} {summary['precision']}"
    row = f"| {path.stem} | {place} | {score:.1f} | {spread:.1%} | {seconds:.2f} |"
    print(row + fault, flush=True)
    return matches, place


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("database", type=Path)
    parser.add_argument("summaries", type=Path)
    parser.add_argument("--only", default="", type=re.compile, help="a pattern for the names")
    parser.add_argument("flags", nargs="*", help="more flags for `manychain sample`")
    arguments = parser.parse_intermixed_args()
    print("| Posterior | Ran on | Worst mean, in standard errors | Worst sd | CPU seconds |")
    print("|---|---|---|---|---|")
    paths = [one for one in arguments.summaries.glob("*.json") if arguments.only.search(one.stem)]
    results = [check(arguments, path) for path in sorted(paths)]
    places = [place for _, place in results]
    counts = ", ".join(f"{places.count(place)} on {place}" for place in sorted(set(places)))
    print(f"\n{sum(matches for matches, _ in results)} of {len(results)} match: {counts}")
    return int(not results or not all(matches for matches, _ in results))


if __name__ == "__main__":
    sys.exit(main())
