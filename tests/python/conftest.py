"""What the Python tests share. `MANYCHAIN` names the program, if it is not the one on the path."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"

# Each element of `m` lies near the number that its indices spell.
MATRIX_MODEL = """
parameters { matrix[4, 3] m; }
model { for (i in 1:4) for (j in 1:3) m[i, j] ~ normal(10 * i + j, 0.01); }
"""

Sampler = Callable[..., Path]


def give(*words: object) -> str:
    """Runs the program, and returns what it printed."""
    command = [os.environ.get("MANYCHAIN", "manychain"), *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture
def sampled(tmp_path: Path) -> Sampler:
    """Gives a sampling command, and returns its run folder."""

    def sample(*words: object) -> Path:
        give(words[0], "--seed=1", "--quiet", "-o", tmp_path / "run", *words[1:])
        return tmp_path / "run"

    return sample
