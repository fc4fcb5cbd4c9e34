"""Gives a job to the sampler, and waits for it."""

import atexit
import functools
import hashlib
import os
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from . import _native
from ._inputs import Text
from ._messages import in_python_terms
from ._run import Run, load

# Python sees Ctrl-C between two waits.
WAIT_MILLISECONDS = 100

# The options whose one value may be given in parts.
SEPARATORS = {"anneal": ":", "lattice": "x", "shard": "/"}


class ConvergenceWarning(UserWarning):
    """The run's numbers cannot be trusted yet. The message says what was seen, and what to do."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped the run. `run` has its draws so far."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"The run so far is in {run.folder}")
        self.run = run


def call(command: str, options: dict[str, Any]) -> Run:
    if "output" in options and not options["output"]:
        options["output"] = Path(tempfile.mkdtemp(dir=_scratch())) / "run"
    written: list[Path] = []

    def text(value: Any) -> str:
        if isinstance(value, Text):
            # `resume` needs the inputs again, so they stay beside the run.
            value = _write(value, Path(f"{os.path.abspath(options['output'])}-inputs"))
            written.append(value)
        value = value.folder if isinstance(value, Run) else value
        if isinstance(value, bool | np.bool_):
            return str(value).lower()
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)

    def texts(name: str, value: Any) -> list[str]:
        is_list = isinstance(value, list | tuple | np.ndarray)
        parts = [text(each) for each in (value if is_list else [value])]
        return [SEPARATORS[name].join(parts)] if name in SEPARATORS else parts

    is_given = {name: value is not None and value is not False for name, value in options.items()}
    given = [(name, texts(name, value)) for name, value in options.items() if is_given[name]]
    try:
        folder, interrupted = _wait(_native.Call(command, given), quiet=options["quiet"])
    except (_native.InputError, RuntimeError) as error:
        message = str(error).removeprefix("error: ")
        for path in written:
            message = message.replace(str(path), path.name)
        raise type(error)(in_python_terms(message)) from None
    run = load(folder)
    if interrupted:
        raise Interrupted(run)
    # A process that ages is expected to drift.
    if run.verdict == "not-converged" or (run.verdict == "drifting" and not run.details["ages"]):
        warnings.warn(
            "\n".join([f"The run is {run.verdict}.", *run.problems]), ConvergenceWarning, 3
        )
    return run


@functools.cache
def _scratch() -> str:
    folder, owner = tempfile.mkdtemp(prefix="manychain-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def _write(text: Text, inputs: Path) -> Path:
    """The folder is named by the contents, so that no earlier run loses its inputs."""
    contents = text.contents.encode()
    path = inputs / hashlib.sha256(contents).hexdigest()[:12] / text.name
    path.parent.mkdir(parents=True, exist_ok=True)
    # Shards that run at once write the same file.
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(contents)
    return Path(draft.name).replace(path)


def _wait(running: _native.Call, quiet: bool) -> tuple[Path, bool]:
    """The run folder, and whether Ctrl-C was pressed. A second Ctrl-C does not wait."""
    in_notebook = "ipykernel" in sys.modules
    # With `disable=None`, tqdm draws only on a terminal.
    bar = tqdm(
        total=1,
        disable=True if quiet else False if in_notebook else None,
        leave=False,
        delay=0.3,
        miniters=0,
        bar_format="{desc} {bar} {percentage:3.0f}%  {remaining} left",
    )
    interrupted = False
    try:
        while True:
            try:
                progress, messages, folder = running.wait(WAIT_MILLISECONDS)
                for message in [] if quiet else messages:
                    bar.write(in_python_terms(message), file=sys.stderr)
                if folder is not None:
                    return folder, interrupted
                if progress is not None:
                    bar.set_description_str(progress[0], refresh=False)
                    bar.update(progress[1] - bar.n)
            except KeyboardInterrupt:
                if interrupted:
                    raise
                interrupted = True
                running.interrupt()
            except RuntimeError as error:
                # Before the chains have started, there is no run to store.
                if interrupted:
                    raise KeyboardInterrupt(str(error)) from None
                raise
    finally:
        # Whatever ends the wait, such as a timeout's signal, must not leave the chains running.
        running.interrupt()
        bar.close()
