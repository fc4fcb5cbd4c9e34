"""The work around a fit, through the Python package. tests/suite/workflow.rs has the closed forms."""

import copy
import gc
import json
import pickle
import tempfile
from pathlib import Path
from typing import Any

import arviz as az
import check_arviz
import manychain
import matplotlib
import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES, MATRIX_MODEL
from manychain._commands import FitOptions
from manychain._inputs import Text, stan_data
from scipy import stats

matplotlib.use("agg")

MODEL = (EXAMPLES / "regression.stan").read_text()
PRIOR = (EXAMPLES / "regression_prior.stan").read_text()
DATA = json.loads((EXAMPLES / "regression.json").read_text())
SHORT: dict[str, Any] = {"chains": 32, "draws": 20, "seed": 1}
ROWS = [f"röw {nth}" for nth in range(DATA["N"])]

pytestmark = pytest.mark.filterwarnings("ignore::manychain.ConvergenceWarning")


def array(run: Any, path: str) -> Any:
    return np.asarray(run[path], np.float64)


@pytest.fixture(scope="module")
def run() -> manychain.Run:
    return manychain.sample(MODEL, DATA, dims={"y": "row"}, coords={"row": pd.Index(ROWS)}, seed=1)


def test_arviz_has_what_its_checks_need(run: manychain.Run) -> None:
    assert list(check_arviz.faults(run.folder)) == []
    for data in [run, az.from_zarr(str(run.folder / "draws.zarr"))]:
        assert data["observed_data/y"].sel(row=ROWS[3]) == DATA["y"][3]
        assert (
            data["log_likelihood/y"].dims
            == data["posterior/y_rep"].dims
            == ("chain", "draw", "row")
        )
        assert np.array_equal(data["posterior_predictive/y"], data["posterior/y_rep"])
    az.plot_ppc_dist(run)
    # The definition, with plain importance weights and the normal distribution function.
    mean = array(run, "posterior/intercept")[..., None] + np.multiply.outer(
        array(run, "posterior/slope"), DATA["x"]
    )
    below = stats.norm.cdf(DATA["y"], mean, array(run, "posterior/sigma")[..., None])
    weights = np.exp(-array(run, "log_likelihood/y"))
    weights /= weights.sum(axis=(0, 1))
    error = np.sqrt((weights**2 * below * (1 - below)).sum(axis=(0, 1)))
    assert np.all(abs(az.loo_pit(run)["y"] - (weights * below).sum(axis=(0, 1))) < 4.5 * error)


def test_observed_data_can_be_named_and_keeps_its_type() -> None:
    model = """data { array[3] int k; vector[2] z; } parameters { real<lower=0> rate; }
    model { k ~ poisson(rate); } generated quantities { array[3] int again = poisson_rng(rep_vector(rate, 3)); }"""
    labels: dict[str, Any] = {"dims": {"again": ["year"]}, "coords": {"year": range(2001, 2004)}}
    data = {"k": [3, 0, 2], "z": [1, 2]}
    run = manychain.sample(model, data, observed={"k": "again", "z": None}, **labels, **SHORT)
    assert run["observed_data/k"].dtype == np.int64 and run["observed_data/k"].sel(year=2003) == 2
    assert list(run["posterior_predictive"].data_vars) == ["k"]
    assert array(manychain.resume(run, draws=30), "posterior_predictive/k").shape == (32, 30, 3)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"dims": {"slop": ["a"]}}, "`slop` is neither"),
        ({"dims": {"y": ["a", "b"]}}, "`y` has 1 dimensions, and 2"),
        ({"dims": {"y": ["sigma"]}}, "`sigma` cannot name"),
        ({"dims": {"y": ["../a"]}}, "cannot name"),
        ({"dims": {"y": ["a"]}, "coords": {"a": [1, 2]}}, "`a` has 2 labels"),
        ({"dims": {"y": ["a"]}, "coords": {"b": [1]}}, "no variable the dimension `b`"),
        ({"observed": "w"}, "no array of numbers `w`"),
        ({"observed": {"y": "slope"}}, "no generated quantity `slope`"),
    ],
)
def test_labels_that_do_not_fit_are_refused(labels: Any, message: str) -> None:
    with pytest.raises(manychain.InputError, match=message):
        manychain.sample(MODEL, DATA, **labels)


def test_predictions_belong_to_the_runs_own_draws(run: manychain.Run) -> None:
    x, y = np.array([5.0, -7.0]), np.array([1.0, 2.0])
    new = run.predict({"N": 2, "x": x, "y": y}, quiet=True)
    mean = array(run, "posterior/intercept")[..., None] + np.multiply.outer(
        array(run, "posterior/slope"), x
    )
    sigma = array(run, "posterior/sigma")[..., None]
    assert new.verdict == "converged"
    assert np.allclose(array(new, "log_likelihood/y"), stats.norm.logpdf(y, mean, sigma), rtol=1e-5)
    assert (
        stats.kstest(((array(new, "posterior/y_rep") - mean) / sigma).ravel(), "norm").pvalue > 1e-5
    )
    with pytest.raises(manychain.InputError, match="Did you mean `prior_only`"):
        run.predict({"prior_onyl": 1})


def test_a_mode_starts_a_run_and_predicts() -> None:
    mode = manychain.optimize(MATRIX_MODEL, laplace=True, seed=1)
    assert mode.mode["m[4,2]"] == pytest.approx(42)
    started = manychain.sample(MATRIX_MODEL, init=mode, warmup=1, **SHORT)
    assert abs(array(started, "posterior/m")[:, 0, 3, 1] - 42).max() < 0.1
    doubled = "parameters { matrix[4, 3] m; } generated quantities { matrix[4, 3] twice = 2 * m; }"
    twice = array(mode.predict(model=doubled), "posterior/twice")
    assert np.array_equal(twice, 2 * array(mode, "posterior/m"))


def test_a_folder_goes_with_its_last_run(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    first = manychain.sample(MODEL, DATA, **SHORT)
    kept = [manychain.resume(first, draws=30), copy.deepcopy(first)]
    unpickled = pickle.loads(pickle.dumps(first))
    del first
    while kept:
        gc.collect()
        assert kept.pop().report.is_file()
    with pytest.raises(manychain.InputError):
        manychain.sample("parameters { real }")
    gc.collect()
    assert list(tmp_path.iterdir()) == []
    assert array(unpickled, "posterior/slope").shape == (32, 20)


def test_many_fits_are_the_single_fits(tmp_path: Path) -> None:
    sets = {"whole": DATA, "bad": {"N": 1}, "short": DATA | {"N": 2, "x": [0, 1], "y": [3, 4]}}
    single = manychain.sample(MODEL, sets["short"], chains=32, target_ess=1000, seed=7)
    for output in [None, tmp_path / "fits"]:
        with pytest.warns(manychain.ConvergenceWarning, match="`x` is missing"):
            runs = manychain.sample_many(MODEL, sets, seed=5, output=output)
        assert list(runs.verdicts) == ["converged", "failed", single.verdict]
        assert runs.summary.loc["short"].equals(single.summary)
        assert np.allclose(
            runs.draws("y_rep")["short"], array(single, "posterior/y_rep"), rtol=1e-6
        )
        assert runs["short"].predict(seed=1).summary.equals(single.predict(seed=1).summary)
        with pytest.raises(manychain.InputError, match="`x` is missing"):
            runs["bad"]
    assert manychain.load(tmp_path / "fits/whole").verdict == "converged"
    listed = manychain.sample_many(MODEL, [DATA] * 2, parameters_only=True, **SHORT)
    assert [list(each.summary.index) for each in listed] == [["intercept", "slope", "sigma"]] * 2
    assert set(FitOptions.__annotations__) <= {
        name for name, *_ in manychain._native.options("sample")
    }
    with pytest.raises(TypeError, match="drwas"):
        manychain.sample_many(MODEL, [DATA], drwas=3)  # type: ignore[call-arg]


def test_studies_give_their_results(tmp_path: Path) -> None:
    narrow = MODEL.replace("slope ~ normal(0, 2)", "slope ~ normal(0, 0.2)")
    checked = manychain.calibrate(
        narrow, DATA, simulator=PRIOR, simulations=50, seed=1, output=tmp_path
    )
    assert not checked.passed and checked.ranks.shape == (50, 3)
    assert checked.summary.loc["slope", "fault"] == "too narrow"
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == checked.page
    ours, theirs = (manychain.cross_validate(one, DATA, folds=4, seed=1) for one in [MODEL, narrow])
    difference, error = ours.difference(theirs)
    assert difference == pytest.approx(ours.elpd - theirs.elpd)
    assert error == pytest.approx(np.std(ours.pointwise - theirs.pointwise, ddof=1) * np.sqrt(20))
    assert np.bincount(ours.fold).tolist() == [0, 5, 5, 5, 5]


def test_data_is_written_as_the_json_module_would() -> None:
    numbers = [0.1, -0.0, 1e-7, 1e22, 5e-324, 3, -(2**63)]
    others = {"wide": [2**70, 1.5], "flags": [True], "odd": [[1.0], [np.inf]], 'a"b': (1, None)}
    data = {"plain": [numbers, []], "array": np.eye(2, dtype=np.float32), **others}
    written = stan_data(data, "data.json")
    expected = json.dumps(data, default=np.ndarray.tolist)
    assert isinstance(written, Text)
    assert repr(json.loads(written.contents)) == repr(json.loads(expected))
