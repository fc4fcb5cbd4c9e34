"""Gives exported draws to R's posterior package and to CmdStan's stansummary."""

import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import MATRIX_MODEL, Sampler, give

pytestmark = pytest.mark.readers

EXTRAS = "generated quantities { real far = positive_infinity(); int whole = 7; }"

# R may read a decimal one bit off, which breaks a tie and moves a rank by about one.
ONE_RANK = 1 / (32 * 100)

R_PROGRAM = """
draws <- posterior::as_draws_df(read.csv(commandArgs(TRUE)[1], check.names = FALSE))
stopifnot(posterior::nchains(draws) == 32, posterior::niterations(draws) == 100)
stopifnot(all(draws$far == Inf))
m <- mean(posterior::as_draws_rvars(draws)$m)
stopifnot(all(round(m) == outer(10 * 1:4, 1:3, "+")))
table <- posterior::summarise_draws(posterior::subset_draws(draws, "m"), "mean", "rhat", "ess_bulk")
write.csv(data.frame(lapply(table, as.vector)), row.names = FALSE)
"""


def matrix_run(sampled: Sampler, folder: Path, *flags: str) -> tuple[Path, pd.DataFrame]:
    (folder / "matrix.stan").write_text(MATRIX_MODEL + EXTRAS)
    run = sampled("sample", folder / "matrix.stan", "--chains=32", "--draws=100", *flags)
    quantities = json.loads((run / "summary.json").read_text())["quantities"]
    return run, pd.DataFrame(quantities[:12]).set_index("name")


def diagnosed(*files: Path) -> pd.DataFrame:
    """Draws tie in their distance from the median, and the last digit decides. So ranks are
    compared on the decimals that the reader saw."""
    quantities = json.loads(give("summary", *files, "--json"))["quantities"]
    return pd.DataFrame(quantities).set_index("name")


def output(*words: object) -> str:
    return subprocess.run(
        list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def test_r_reads_the_flat_table(sampled: Sampler, tmp_path: Path) -> None:
    run, ours = matrix_run(sampled, tmp_path)
    give("export", run, "-o", tmp_path / "draws.csv")
    (tmp_path / "read.R").write_text(R_PROGRAM)
    text = output("Rscript", tmp_path / "read.R", tmp_path / "draws.csv")
    theirs = pd.read_csv(io.StringIO(text), index_col="variable").loc[ours.index]
    assert np.allclose(theirs["mean"], ours["mean"], rtol=1e-6)
    ranked = diagnosed(tmp_path / "draws.csv").loc[ours.index]
    assert np.allclose(theirs["rhat"], ranked["rhat_rank"], rtol=0, atol=ONE_RANK)
    assert np.allclose(theirs["ess_bulk"], ranked["ess_bulk"], rtol=1e-8)


@pytest.mark.parametrize("sampler", ["hmc", "nuts", "metropolis"])
def test_stansummary_reads_the_chains(sampled: Sampler, tmp_path: Path, sampler: str) -> None:
    run, ours = matrix_run(sampled, tmp_path, f"--sampler={sampler}")
    give("export", run, "--format=stan-csv", "-o", tmp_path / "chains")
    table = tmp_path / "table.csv"
    printed = output("stansummary", "-s", 8, "-c", table, *(tmp_path / "chains").iterdir())
    assert "32 chains" in printed
    theirs = pd.read_csv(table, index_col="name", comment="#").loc[ours.index]
    assert np.allclose(theirs["Mean"], ours["mean"], rtol=1e-6)
    ranked = diagnosed(*(tmp_path / "chains").iterdir()).loc[ours.index]
    assert np.allclose(theirs["R_hat"], ranked["rhat_rank"], rtol=1e-7)
    assert theirs.loc["m[4,2]", "Mean"].round() == 42
