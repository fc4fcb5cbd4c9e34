"""The commands as functions. Each keyword is the flag of the same name, and `None` its default."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ._call import call
from ._inputs import Located, stan_data, stan_program, table, terms
from ._run import Run


def sample(
    model: Located,
    data: Located | Mapping[str, Any] | Any | None = None,
    *,
    init: Located | float | Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    include_paths: Located | Sequence[Located] | None = None,
    sampler: str | None = None,
    warmup: int | None = None,
    draws: int | None = None,
    target_ess: float | None = None,
    adapt_delta: float | None = None,
    max_depth: int | None = None,
    precision: Literal["auto", "f32", "f64"] | None = None,
    temperature: float | None = None,
    anneal: str | tuple[float, float] | None = None,
    schedule: Literal["linear", "geometric"] | None = None,
    temper: bool = False,
    output: Located | None = None,
    overwrite: bool = False,
    chains: int | None = None,
    seed: int | None = None,
    shard: str | tuple[int, int] | None = None,
    config: Located | None = None,
    backend: Literal["auto", "gpu", "cpu"] | None = None,
    device: str | int | None = None,
    threads: int | None = None,
    max_time: float | None = None,
    checkpoint_every: float | None = None,
    quiet: bool = False,
) -> Run:
    """Sample the posterior of a Stan program. `manychain sample --help` describes the keywords.

    Args:
        model: The program's path or its text.
        data: A path, JSON text, a DataFrame, or a dict of numbers, lists, arrays and columns.
        init: Starting points in the same forms, a list of them, or a distance from zero.
    """
    options = dict(locals())
    options |= {"model": stan_program(model), "data": stan_data(data, "data.json")}
    if not isinstance(init, int | float):
        options["init"] = stan_data(init, "init.json")
    return call("sample", options)


def loops(
    features: Located | Mapping[str, Any] | Any,
    region: str,
    *,
    beads: int | None = None,
    weight_column: int | None = None,
    direction_columns: int | str | Sequence[int] | None = None,
    min_weight: float | None = None,
    smoothing: float | None = None,
    dynamics: Literal["extrusion", "equilibrium"] | None = None,
    extruders: int | None = None,
    fold: float | None = None,
    bind: float | None = None,
    second_extruders: int | None = None,
    second_fold: float | None = None,
    crossing: bool = False,
    one_way: bool = False,
    pair_binding: bool = False,
    pair_blur: float | None = None,
    contrast: bool = False,
    track: Located | Sequence[Located] | None = None,
    track_energy: float | Sequence[float] | None = None,
    loading: Located | None = None,
    potts: float | None = None,
    states: int | None = None,
    state_moves: float | None = None,
    potts_loops: Literal["dynamic", "static"] | None = None,
    compartments: Located | None = None,
    compare: Located | None = None,
    resolution: int | str | None = None,
    window: int | str | None = None,
    no_maps: bool = False,
    structures: int | None = None,
    trajectories: int | None = None,
    bending: float | None = None,
    loop_spring: float | None = None,
    repulsion: float | None = None,
    attraction: float | None = None,
    contact_radius: float | None = None,
    steps: int | None = None,
    cool_steps: int | None = None,
    burn_in: int | None = None,
    every: int | None = None,
    temperature: float | None = None,
    anneal: str | tuple[float, float] | None = None,
    schedule: Literal["linear", "geometric"] | None = None,
    temper: bool = False,
    output: Located | None = None,
    overwrite: bool = False,
    chains: int | None = None,
    seed: int | None = None,
    shard: str | tuple[int, int] | None = None,
    config: Located | None = None,
    backend: Literal["auto", "gpu", "cpu"] | None = None,
    device: str | int | None = None,
    threads: int | None = None,
    max_time: float | None = None,
    checkpoint_every: float | None = None,
    quiet: bool = False,
) -> Run:
    """Simulate chromatin loop extrusion. `manychain loops --help` describes the keywords.

    Args:
        features: Loops or peaks: a path, a file's text, or columns in a file's order.
        region: A stretch of the genome, such as `"chr22:26.25M-27.25M"`.
    """
    options = dict(locals())
    options["input"] = table(options.pop("features"), "features.txt")
    return call("loops", options)


def spins(
    problem: Located | Mapping[Any, float] | Any | None = None,
    *,
    format: Literal["gset", "coo", "qubo"] | None = None,
    vartype: Literal["spin", "binary"] | None = None,
    maximize: bool = False,
    lattice: str | Sequence[int] | None = None,
    couplings: Literal["ferro", "glass"] | None = None,
    disorder_seed: int | None = None,
    field: float | None = None,
    optimize: bool = False,
    sweeps: int | None = None,
    target_ess: float | None = None,
    keep: int | None = None,
    temperature: float | None = None,
    anneal: str | tuple[float, float] | None = None,
    schedule: Literal["linear", "geometric"] | None = None,
    temper: bool = False,
    output: Located | None = None,
    overwrite: bool = False,
    chains: int | None = None,
    seed: int | None = None,
    shard: str | tuple[int, int] | None = None,
    config: Located | None = None,
    backend: Literal["auto", "gpu", "cpu"] | None = None,
    device: str | int | None = None,
    threads: int | None = None,
    max_time: float | None = None,
    checkpoint_every: float | None = None,
    quiet: bool = False,
) -> Run:
    """Anneal or sample an Ising or QUBO problem. `manychain spins --help` describes the keywords.

    Args:
        problem: A path or a file's text. With `vartype="spin"` or `"binary"`, also a dict from
            pairs `(i, j)` to weights, a square matrix, or a DataFrame of i, j and weight. The sum
            of the terms is minimised, and a term with i = j is linear.
        lattice: A periodic lattice in place of a problem, such as `"32x32"`.
    """
    options = dict(locals())
    options["problem"], implied_format = terms(problem)
    return call("spins", options | {"format": format or implied_format})


def resume(
    run: Run | Located,
    *,
    draws: int | None = None,
    steps: int | None = None,
    target_ess: float | None = None,
    backend: Literal["auto", "gpu", "cpu"] | None = None,
    device: str | int | None = None,
    threads: int | None = None,
    max_time: float | None = None,
    checkpoint_every: float | None = None,
    quiet: bool = False,
) -> Run:
    """Go on with a run that was stopped, or make a finished one longer."""
    return call("resume", dict(locals()))


def merge(
    runs: Sequence[Run | Located],
    *,
    output: Located | None = None,
    overwrite: bool = False,
    backend: Literal["auto", "gpu", "cpu"] | None = None,
    device: str | int | None = None,
    threads: int | None = None,
    max_time: float | None = None,
    checkpoint_every: float | None = None,
    quiet: bool = False,
) -> Run:
    """Pool the shards of a run, with diagnostics across all of them."""
    return call("merge", dict(locals()))
