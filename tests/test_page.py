"""The HTML report, in a real browser."""

import shutil
from pathlib import Path

import pytest
from support import onnxlint_cli, parse, save

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
HOSTILE = "</script><img src=x onerror=\"document.title='taken'\"><!--"


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if BROWSER is None:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=BROWSER)
        yield browser.new_page()
        browser.close()


def test_a_page_of_5000_nodes_is_searchable_offline_and_names_stay_text(page):
    steps = " ".join(f"[node{n}] t{n + 1} = {'Atan' if n % 100 == 50 else 'Tanh'}(t{n})" for n in range(5000))
    model = parse(f"g (float[1,8] t0) => (float[1,8] t5000) {{ {steps} }}")
    model.graph.node[50].name = HOSTILE
    done = onnxlint_cli("partitions", save(model), "--ep", "coreml", "--format", "html")
    Path("page.html").write_text(done.out, encoding="utf-8")
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(Path("page.html").absolute().as_uri())

    assert page.locator(".flow button").count() == 101
    assert page.locator(".count").inner_text() == "50 of 5,000 nodes"
    assert page.locator("tbody td").nth(2).inner_text() == HOSTILE
    assert HOSTILE in page.locator("ol li").first.inner_text()
    page.get_by_label("on the CPU").uncheck()
    assert page.locator("tbody tr").count() == 200
    page.locator(".more").click()
    assert page.locator("tbody tr").count() == 400
    page.get_by_label("Search nodes").fill("tanh node4999")
    assert page.locator("tbody tr").count() == 1
    page.get_by_label("Search nodes").fill("")
    page.locator(".flow button").nth(2).click()
    assert page.locator(".count").inner_text() == "99 of 5,000 nodes"
    assert (page.title(), page.locator("img").count(), len(requests), errors) == (
        "onnxlint partitions",
        0,
        1,
        [],
    )
