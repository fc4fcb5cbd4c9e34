"""Many-chain MCMC on any GPU and on CPU vector lanes.

`sample`, `loops` and `spins` are the commands of the same names. Each takes its command's flags
as keywords, such as `chains=256`, `target_ess=10_000`, `temper=True` or `anneal=(3, 1)`, and
returns a `Run`. `output="folder"` keeps the run folder, which otherwise lasts until Python exits.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ._call import ConvergenceWarning, Interrupted, call
from ._inputs import Located, stan_data, stan_program, table, terms
from ._native import InputError, __version__
from ._run import Run, load

__all__ = [
    "ConvergenceWarning",
    "InputError",
    "Interrupted",
    "Run",
    "__version__",
    "load",
    "loops",
    "sample",
    "spins",
]

# Without a desktop, Mesa's device-selection layer only complains on standard error.
if sys.platform == "linux" and "XDG_RUNTIME_DIR" not in os.environ:
    os.environ.setdefault("NODEVICE_SELECT", "1")


def sample(
    model: Located,
    data: Located | Mapping[str, Any] | Any | None = None,
    *,
    init: Located | float | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    **options: Any,
) -> Run:
    """Sample the posterior of a Stan program.

    Args:
        model: The program's path or its text.
        data: A path, JSON text, a DataFrame, or a dict of numbers, lists, arrays and columns.
        init: Starting points in the same forms, a list of them, or a distance from zero.
        **options: Flags of `manychain sample`.
    """
    start = init if isinstance(init, int | float) else stan_data(init, "init.json")
    inputs = {"data": stan_data(data, "data.json"), "init": start}
    return call("sample", stan_program(model), inputs | options)


def loops(features: Located | Mapping[str, Any] | Any, region: str, **options: Any) -> Run:
    """Simulate chromatin loop extrusion on a region, such as `"chr22:26.25M-27.25M"`.

    Args:
        features: Loops or peaks: a path, a file's text, or columns in a file's order.
        region: The stretch of the genome.
        **options: Flags of `manychain loops`.
    """
    return call("loops", table(features, "features.txt"), {"region": region} | options)


def spins(problem: Located | Mapping[Any, float] | Any | None = None, **options: Any) -> Run:
    """Anneal or sample an Ising or QUBO problem, or with `lattice="32x32"` a lattice.

    Args:
        problem: A path or a file's text. With `vartype="spin"` or `"binary"`, also a dict from
            pairs `(i, j)` to weights, a square matrix, or a DataFrame of i, j and weight. The sum
            of the terms is minimised, and a term with i = j is linear.
        **options: Flags of `manychain spins`.
    """
    source, implied = terms(problem)
    return call("spins", source, implied | options)
