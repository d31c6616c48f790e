"""The report in a real browser, on a desk and on a phone. Needs Playwright, and Chromium on the PATH."""

import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

playwright = pytest.importorskip("playwright.sync_api")

NILE = Path(__file__).parent.parent / "examples" / "nile.csv"
COLUMN = "<img src=x> flow at Aswan in hundreds of millions of cubic metres"
SECTIONS = [
    "states",
    "series",
    "probabilities",
    "distributions",
    "transitions",
    "dwell",
    "parameters",
    "residuals",
]

OVERLAPPING_LABELS = """() => [...document.querySelectorAll('.x')].filter(axis => {
    const boxes = [...axis.querySelectorAll('span')]
        .map(label => label.getBoundingClientRect()).filter(box => box.width);
    return boxes.some((box, index) => index > 0 && box.left < boxes[index - 1].right);
}).map(axis => axis.textContent)"""
SMALLEST_TEXT = """() => Math.min(...[...document.body.querySelectorAll('*')]
    .map(element => parseFloat(getComputedStyle(element).fontSize)))"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "nile.csv").write_text(NILE.read_text().replace("volume", COLUMN))
    command = shutil.which("rapidhmm", path=sysconfig.get_path("scripts")) or "rapidhmm"
    for line in ("fit nile.csv --states 2 -o model.json", "report model.json nile.csv -o report.html"):
        subprocess.run([command, *line.split()], cwd=folder, check=True, capture_output=True)
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if path is None:
        pytest.skip("no Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path)


@pytest.mark.parametrize("width", [1280, 360])
def test_report_is_legible_and_self_contained(browser, report, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    requests, messages = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto(report)

    assert requests == [report] and messages == []
    assert [section.get_attribute("id") for section in page.locator("section").all()] == SECTIONS
    assert page.locator("img").count() == 0
    assert page.locator("#series figcaption").inner_text() == COLUMN

    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(SMALLEST_TEXT) >= 12
    assert page.evaluate(OVERLAPPING_LABELS) == []

    # The high regime covers the first 28 of 100 years, and is marked by its number as well as its colour.
    plot, high = (page.locator(f"#series {part}").bounding_box() for part in (".plot svg", ".shade.s1"))
    assert (high["x"], high["width"]) == pytest.approx((plot["x"], 0.28 * plot["width"]), abs=1)
    assert page.locator("#series .plot span").all_inner_texts() == ["1", "0"]
