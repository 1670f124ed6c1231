"""The page, in a real browser."""

import re

import pytest

from onnx_light.analysis.matching import Source
from onnx_light.analysis.regression import compare_runs
from onnx_light.reports.outputs import write_report
from support import sample_reports as samples
from support.browser import open_browser
from support.needs import program


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(program("chromium"), tmp_path_factory.mktemp("profile")) as page:
        yield page


@pytest.fixture
def show(browser, tmp_path):
    """Open a record's page. It may log no error, and fetch nothing but itself."""

    def open_page(record, **options):
        write_report(record, tmp_path / "a.html")
        browser.open(tmp_path / "a.html", **options)
        return browser

    yield open_page
    assert browser.seen("Runtime.exceptionThrown") == browser.seen("Log.entryAdded") == []
    assert len(browser.seen("Network.requestWillBeSent")) == 1


def each(page, selector, expression="node.textContent.trim()"):
    return page.evaluate(f"[...document.querySelectorAll({selector!r})].map(node => {expression})")


def names(page):
    return each(page, "#rows td.name")


def enter(page, selector, value, event):
    each(page, selector, f"(node.value = {value!r}, node.dispatchEvent(new Event({event!r})))")


def sort_by(page, title):
    each(page, "#rows th button", f"node.textContent === {title!r} && node.click()")


def test_the_verdict_comes_first_then_speedup_against_the_value(show):
    page = show(samples.tuned_report())
    assert (
        each(page, "main p")[0]
        == "Selected parallel.minimum_elements=65536: faster in 12 paired rounds."
    )
    box = "node.getBoundingClientRect()"
    dots = each(page, ".curve .mark.series-0 circle", f"[{box}.x, {box}.y]")
    low, middle, default, best = (y for _, y in sorted(dots))
    assert low > default > middle > best
    assert len(each(page, ".curve .mark line")) == 4


def test_two_parameters_make_a_heat_map(show):
    page = show(samples.tuned_report(axes={"m": [2, 1], "n": [1, 2]}))
    assert each(page, ".heat .cell b") == ["1.03×", "1.25×", "1.00×", "0.80×"]
    assert each(page, ".heat .selected b") == ["1.25×"]
    assert len(set(each(page, ".heat .cell", "getComputedStyle(node).backgroundColor"))) == 4


def test_a_third_parameter_is_folded_into_the_heat_map(show):
    page = show(samples.tuned_report(axes={"m": [1, 2, 3], "n": [1, 2, 3], "k": [1, 2]}))
    assert len(each(page, ".heat .cell")) == 9
    assert "best set over k" in each(page, ".heat figcaption")[0]


def test_descriptors_and_phases_are_drawn(show):
    page = show(samples.tuned_report(["a", "b"], cpus=[samples.cpu(), samples.cpu("baseline")]))
    assert each(page, ".forest b") == ["0.50×", "0.50×"]
    assert len(each(page, ".bars .bar i")) == 5 * 4


def test_the_peer_ratio_is_drawn_worst_first(show):
    assert each(show(samples.peer_report()), ".forest b") == ["0.75×", "2.00×"]


def test_a_sweep_has_curves_with_intervals_maps_and_thread_scaling(show):
    report = samples.sweep_report()
    page = show(report)
    assert each(page, "main p")[0].startswith("native is the fastest at ")
    assert len(each(page, ".maps .cell")) == 40
    tiles = each(page, ".maps .cell")
    assert (
        tiles[0].endswith("×native\n1.36–1.42") and "× ?" in tiles[3] and "×openvino" in tiles[19]
    )
    # Each latency, each ratio to a peer, and each runtime's gain from a second thread.
    assert len(each(page, ".plot .mark line")) == 200 + 160 + 5
    ticks = each(page, ".plot:first-child text[dy='17']")[:5]
    assert ticks == ["16", "32", "64", "128", "512"]
    lengths = each(page, "#rows tbody tr", "node.cells[3].textContent")
    assert list(dict.fromkeys(lengths)) == ticks


def test_a_profile_is_drawn_and_its_steps_sort_by_their_values(show):
    page = show(samples.profiled_report())
    heights = each(page, ".plot .dots circle", "node.getBoundingClientRect().y")
    assert len(heights) == 3 and heights[0] == min(heights)
    operators = "section:has(.plot) .wide:first-of-type"
    each(page, f"{operators} th", "node.textContent === 'GB/s' && node.click()")
    assert each(page, f"{operators} td:first-child") == ["Conv", "Softmax", "Add"]
    each(page, f"{operators} th", "node.textContent === 'GB/s' && node.click()")
    assert each(page, f"{operators} td:first-child") == ["Add", "Softmax", "Conv"]


def test_a_row_opens_to_its_samples(show):
    page = show(samples.report([samples.row("a", samples=17), samples.row("b")]))
    each(page, "#rows tbody tr:first-child td.name", "node.click()")
    assert len(each(page, ".details circle")) == 17
    assert "x[2048,2048]" in each(page, ".details dd")


def test_twenty_thousand_rows_sort_filter_and_page(show):
    rows = [samples.row(f"case_{n}", [(n + 1) * 1e-6], samples=1) for n in range(20_000)]
    page = show(samples.report([samples.failed_row("broken", "crashed"), *rows]))
    assert each(page, "#extent") == ["1–40 of 20,001"]
    sort_by(page, "median")
    assert names(page)[:2] == ["case_0", "case_1"]
    sort_by(page, "median")
    each(page, "#next", "node.click()")
    assert names(page)[0] == "case_19959"
    enter(page, "#filter", "CASE 12345", "input")
    assert names(page) == ["case_12345"]
    enter(page, "#filter", "", "input")
    enter(page, "#status", "crashed", "change")
    assert names(page) == ["broken"]
    assert len(each(page, "*", "0")) < 1000


def test_hostile_names_stay_text(show):
    page = show(samples.hostile_report())
    each(page, "#rows td.name", "node.click()")
    assert each(page, "img") == []
    assert len(each(page, "script")) == 2
    assert {samples.HOSTILE_NAMES[2], samples.HOSTILE_NAMES[5]} <= set(names(page))


def luminance(colour):
    channels = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_legible_and_the_page_fits_a_narrow_window(show, scheme):
    page = show(samples.troubled_report(), scheme=scheme, width=420)
    paper = luminance(each(page, "section", "getComputedStyle(node).backgroundColor")[0])
    assert (paper < 0.1) == (scheme == "dark")
    for ink in map(luminance, set(each(page, "p, td, th, h2, li", "getComputedStyle(node).color"))):
        assert (max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) >= 4.5
    assert page.evaluate("document.documentElement.scrollWidth") <= 420


def test_a_comparison_opens_with_its_gate(show):
    a, b = (samples.report([samples.row("a", [seconds] * 5)]) for seconds in (1e-3, 2e-3))
    page = show(compare_runs(Source(a, "a"), Source(b, "b"), 5))
    assert each(page, "main p")[0] == "Regression gate at 5%: failed."
    assert each(page, ".forest b.bad") == ["2.00×"]
    assert each(page, "#rows td.bad") == ["regression"]
