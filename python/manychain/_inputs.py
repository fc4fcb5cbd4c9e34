"""Turns Python's objects into the text of the files that the commands read."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ._native import InputError, numbers_as_json

Located = str | os.PathLike[str]
Data = Located | Mapping[str, Any] | pd.DataFrame | None
Labels = Located | Mapping[str, Any] | None
Observed = str | Sequence[str] | Mapping[str, str | None] | None


@dataclass(frozen=True)
class Text:
    """The contents of a file that is yet to be written."""

    name: str
    contents: str


def located(source: Located, name: str, marks: str = "\n{") -> Path | Text:
    """A string is a file's text if no file has that name, and it has one of these marks."""
    is_text = isinstance(source, str) and any(mark in source for mark in marks)
    return Text(name, str(source)) if is_text and not os.path.exists(source) else Path(source)


def stan_program(model: Located, name: str = "model.stan") -> Path | Text:
    return located(model, name)


def stan_data(data: Any, name: str) -> Path | Text | None:
    if data is None:
        return None
    if isinstance(data, str | os.PathLike):
        return located(data, name)
    whole = dict(data.items()) if isinstance(data, pd.DataFrame | pd.Series) else data
    if not isinstance(whole, dict) or not all(isinstance(key, str) for key in whole):
        return Text(name, _json(whole))
    members = (f"{json.dumps(key)}: {_json(value)}" for key, value in whole.items())
    return Text(name, f"{{{', '.join(members)}}}")


def _json(value: Any) -> str:
    plain = _for_json(value) if isinstance(value, np.ndarray | pd.Series) else value
    return numbers_as_json(plain) or json.dumps(plain, default=_for_json)


def _for_json(value: Any) -> Any:
    """What is no number goes as null or as text, which is refused by name if the program uses it."""
    if value is pd.NA:
        return None
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if not hasattr(value, "__array__"):
        return str(value)
    # A masked array must keep its mask, and a date must not turn into a count of nanoseconds.
    array = np.asanyarray(value)
    if array.dtype.kind == "f":
        array = array.astype(np.float64)
    return (array.astype(str) if array.dtype.kind in "Mm" else array).tolist()


def table(columns: Any, name: str) -> Path | Text:
    if isinstance(columns, str | os.PathLike):
        return located(columns, name, "\n\t")
    frame = pd.DataFrame(columns)
    is_named = all(isinstance(column, str) for column in frame.columns)
    return Text(name, frame.to_csv(sep="\t", index=False, header=is_named, na_rep="."))


def terms(problem: Any) -> tuple[Path | Text | None, str | None]:
    """A problem's file, and its format if that is known."""
    if problem is None:
        return None, None
    if isinstance(problem, str | os.PathLike):
        return located(problem, "problem.txt", "\n"), None
    rows: Any
    if isinstance(problem, Mapping):
        rows = ((*_pair(key), weight) for key, weight in problem.items())
    elif isinstance(problem, pd.DataFrame) and not problem.columns.equals(problem.index):
        if problem.shape[1] != 3:
            raise InputError("a DataFrame of terms has three columns: i, j and weight")
        rows = problem.itertuples(index=False)
    else:
        matrix = np.asarray(problem, dtype=np.float64)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"a matrix of weights is square, and this has shape {matrix.shape}")
        # The diagonal keeps a variable that has no terms.
        first, second = np.nonzero((matrix != 0) | np.eye(len(matrix), dtype=bool))
        rows = zip(first.tolist(), second.tolist(), matrix[first, second].tolist(), strict=True)
    lines = (f"{_label(i)} {_label(j)} {_decimal(weight)}\n" for i, j, weight in rows)
    return Text("problem.coo", "".join(lines)), "coo"


def _pair(key: Any) -> tuple[Any, Any]:
    if isinstance(key, tuple) and len(key) != 2:
        raise InputError(f"a term joins two variables, and {key!r} does not")
    return key if isinstance(key, tuple) else (key, key)


def _label(label: Any) -> int:
    """Text, such as `c1`, could make its line a comment."""
    if not isinstance(label, int | np.integer):
        raise InputError(f"variables are numbered from 0, and {label!r} is no whole number")
    return int(label)


def _decimal(weight: Any) -> str:
    return np.format_float_positional(float(weight), trim="0")
