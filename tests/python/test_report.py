"""Opens reports in headless Chromium, which must be on the path."""

import gzip
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pytest
import zarr
from conftest import EXAMPLES, Sampler
from playwright.sync_api import Browser, Page, sync_playwright

ORANGE = "rgb(242, 133, 0)"
REGION = "--region=chr1:1000000-2000000"
SCHOOLS = [EXAMPLES / "eight_schools.stan", "--data", EXAMPLES / "eight_schools.json"]

Opener = Callable[[Path], Page]


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "these tests need chromium"
    with sync_playwright() as playwright:
        # Software WebGL draws the 3D structures.
        yield playwright.chromium.launch(
            executable_path=program, args=["--enable-unsafe-swiftshader"]
        )


def settle(page: Page) -> None:
    page.wait_for_selector("body[aria-busy=false]", timeout=180_000)


@pytest.fixture
def opened(browser: Browser) -> Iterator[Opener]:
    """Opens a run's report. An error, a dialog or a request from the page fails the test."""
    page = browser.new_page(viewport={"width": 1280, "height": 900})
    faults: list[object] = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda line: faults.append(line.text) if line.type == "error" else None)
    page.on("request", lambda ask: faults.append(ask.url) if ask.url.startswith("http") else None)

    def open_report(run: Path) -> Page:
        assert (run / "report.html").stat().st_size < 5_000_000
        page.goto((run / "report.html").as_uri())
        settle(page)
        return page

    yield open_report
    page.close()
    assert faults == []


def figures(page: Page) -> list[str]:
    drawn = page.locator("figure:visible:has(.main-svg)")
    names: list[str] = drawn.evaluate_all("all => all.map(each => each.dataset.name)")
    return names


def traces(page: Page, name: str) -> Any:
    return page.locator(f"figure[data-name='{name}'] .js-plotly-plot").evaluate("plot => plot.data")


def words(page: Page, name: str) -> str:
    return page.locator(f"figure[data-name='{name}']").text_content() or ""


def summary(run: Path) -> Any:
    return json.loads((run / "summary.json").read_text(encoding="utf-8"))


def test_a_posterior_opens_with_its_verdict_and_table(sampled: Sampler, opened: Opener) -> None:
    run = sampled("sample", *SCHOOLS)
    page = opened(run)
    assert page.locator("h2").first.inner_text() == "Converged"
    name, mean = page.locator("tbody tr").first.locator("td").all_inner_texts()[:2]
    assert name == "mu"
    assert float(mean) == pytest.approx(summary(run)["quantities"][0]["mean"], abs=1e-3)
    assert {"quantity mu", "quantity tau", "corner", "energy", "course"} <= set(figures(page))
    assert all(word in words(page, "quantity mu") for word in ["running means", "τ = ", "marginal"])
    assert all(word in words(page, "course") for word in ["tuning", "Drift", "Acceptance"])

    page.locator("#quantities").get_by_role("button", name="effect[8]").click()
    page.locator("#quantities").get_by_role("button", name="mu", exact=True).click()
    settle(page)
    assert "quantity effect[8]" in figures(page)
    assert "quantity mu" not in figures(page)

    with page.expect_download() as saving:
        page.locator("figure[data-name=corner]").get_by_role("button", name="SVG").click()
    assert "log tau" in "".join(ElementTree.parse(saving.value.path()).getroot().itertext())

    page.set_viewport_size({"width": 420, "height": 800})
    page.wait_for_function("document.documentElement.scrollWidth <= 420")


def test_divergences_are_orange_and_in_the_neck(sampled: Sampler, opened: Opener) -> None:
    page = opened(sampled("sample", EXAMPLES / "funnel.stan", "--draws=300", "--adapt-delta=0.7"))
    assert page.locator("h2").first.inner_text() == "Not converged"
    assert page.locator("tbody tr").count() == 10
    assert figures(page)[0] == "quantity v"
    assert page.locator(f"figure[data-name=corner] path[style*='fill: {ORANGE}']").count() > 0
    drawn = traces(page, "corner")
    assert drawn[1]["name"] == "divergent"
    assert np.median(drawn[1]["x"]) < np.quantile(drawn[2]["x"], 0.25)


def test_a_tempered_run_shows_its_swap_rates(sampled: Sampler, opened: Opener) -> None:
    run = sampled("sample", EXAMPLES / "double_well.stan", "--temper", "--draws=100")
    bars = next(trace for trace in traces(opened(run), "ladder") if trace["type"] == "bar")
    assert bars["y"] == [rung["swap_rate"] for rung in summary(run)["ladder"]]


def test_spins_show_their_thermodynamics(sampled: Sampler, opened: Opener) -> None:
    run = sampled("spins", "--lattice=8x8", "--temper", "--sweeps=1000")
    page = opened(run)
    assert {"histogram", "lattice", "ladder"} <= set(figures(page))
    heat, records = traces(page, "thermodynamics")[1], summary(run)["thermodynamics"][:-1]
    assert heat["x"] == [record["temperature"] for record in records]
    assert heat["y"] == [record["specific_heat_per_spin"] for record in records]


def test_an_optimisation_shows_its_replicas(sampled: Sampler, opened: Opener) -> None:
    run = sampled("spins", "--lattice=10x10", "--couplings=glass", "--optimize", "--sweeps=20")
    page = opened(run)
    assert traces(page, "histogram")[0]["y"] == summary(run)["histogram"]["count"]
    assert "cooling" in words(page, "course")


def test_loops_show_the_stored_map_and_the_input(sampled: Sampler, opened: Opener) -> None:
    flags = ["--beads=100", "--steps=400", "--chains=32", "--structures=2", "--trajectories=20"]
    run = sampled("loops", EXAMPLES / "loops.bedpe", REGION, *flags)
    page = opened(run)
    assert {"contacts", "separations", "contacts in 3D", "structure"} <= set(figures(page))
    assert all(word in words(page, "course") for word in ["cooling", "burn-in"])
    assert "chr1 (Mb)" in words(page, "contacts")
    heatmap, circles = traces(page, "contacts")[:2]
    stored = np.asarray(zarr.open_array(run / "draws.zarr/contacts/map"))
    assert np.allclose(10 ** np.array(heatmap["z"]), stored, rtol=1e-3)
    assert (heatmap["x"][0], heatmap["x"][-1]) == (1, 2)
    # The file's first loop joins 1.061 and 1.211 Mb, and a bead is 0.01 Mb.
    assert np.hypot(np.subtract(circles["x"], 1.211), np.subtract(circles["y"], 1.061)).min() < 0.01
    frames = np.asarray(zarr.open_array(run / "draws.zarr/structures/frames"))
    assert np.allclose(traces(page, "structure")[0]["y"], frames[-1, 0, :, 1], atol=0.01)


def test_names_from_files_stay_text(sampled: Sampler, opened: Opener, tmp_path: Path) -> None:
    chromosome = "<b>x&amp;%{y}<script>"
    path = tmp_path / "<img src=x onerror=alert(1)>.bedpe.gz"
    text = (EXAMPLES / "loops.bedpe").read_text(encoding="utf-8").replace("chr1", chromosome)
    path.write_bytes(gzip.compress(text.encode()))
    flags = ["--beads=60", "--steps=200", "--chains=32"]
    page = opened(sampled("loops", path, f"--region={chromosome}:1000000-2000000", *flags))
    assert page.locator("h1").inner_text().startswith(path.name)
    assert f"{chromosome} (Mb)" in words(page, "contacts")
    assert page.locator("img, h1 b").count() == 0


def test_thousands_of_quantities_can_be_searched(
    sampled: Sampler, opened: Opener, tmp_path: Path
) -> None:
    model = tmp_path / "wide.stan"
    model.write_text(
        "parameters { real mu; vector[3000] x; } model { mu ~ std_normal(); x ~ std_normal(); }"
    )
    page = opened(sampled("sample", model, "--chains=32", "--warmup=20", "--draws=20"))
    assert len(figures(page)) < 10
    page.get_by_role("searchbox").fill("MU")
    assert page.locator("tbody tr:visible td:first-child").all_inner_texts() == ["mu"]


def test_a_run_without_draws_still_says_why(sampled: Sampler, opened: Opener) -> None:
    page = opened(sampled("sample", *SCHOOLS, "--max-time=1e-9"))
    assert "time limit" in page.locator("#verdict").inner_text()
