"""The report, as headless Chromium shows it."""

from dataclasses import replace

import numpy as np
import pytest
from evo_export import flow
from evo_export.core import Classify
from evo_export.core.system.progress import silent
from evo_export.flow.reporting import write_report
from evo_export.quant import quantised_model
from evo_export.report.weights import in_steps

HOSTILE = "</script><img src=x onerror=alert(1)>é"


def candidate(round, mults, accuracy, model=""):
    layers = {"conv1": f"{mults // 1000} of 1x3"}
    return {
        "round": round,
        "mults": mults,
        "validation_accuracy": accuracy,
        "validation_loss": 1 - accuracy if accuracy else None,
        "seconds": mults / 100,
        "layers": layers,
        "model": model,
    }


SEARCH = {
    "candidates": [
        *(candidate("trial", 1000 * size, 0.8 + size / 100) for size in range(2, 9)),
        candidate("trial", 1500, 0),
        candidate("final", 9000, 0.99, "ref1 ref2"),
        candidate("final", 3000, 0.96, "ref3"),
    ],
    "original": {"name": "lenet", "mults": 1_000_000, "validation_accuracy": None, "layers": {}},
}
STEPS = {"onnx": {"images": 359, "further_vectors": 8, "mismatches": 0}, "rtl": {"error": "Image 3 first <differs>"}}


@pytest.fixture(scope="module")
def model(trained, digits):
    return replace(quantised_model(trained, digits, 0), task=Classify((HOSTILE, *digits.task.classes[1:])))


@pytest.mark.parametrize(("width", "scheme", "ground"), [(1200, "light", "255, 255, 255"), (360, "dark", "18, 22, 29")])
def test_every_section_is_drawn_and_fits_the_window(model, digits, tmp_path, opened, width, scheme, ground):
    write_report(tmp_path / "ref2.pt", model, digits, silent, steps=STEPS, search=SEARCH)
    page = opened(tmp_path / "report.html", width, scheme)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert ground in page.locator("#front .main-svg").first.get_attribute("style")
    assert page.locator("#front .textpoint").all_text_contents() == ["Ref1, Ref2", "Ref3"]
    assert "lenet, not trained" in page.locator("#front .legend").text_content()
    assert page.locator("#progress .point").count() == 9
    assert page.locator("#checks .verdict").all_text_contents() == ["passed", "not run", "failed", "not run"]
    assert "Image 3 first <differs>" in page.locator("#checks").text_content()
    assert page.locator("#layers .kernel").count() == 5 and page.locator(".multiples .barlayer").count() == 4
    assert "83,640" in page.locator("#resources").text_content()
    assert sum(int(text or 0) for text in page.locator(".matrix .right, .matrix .wrong").all_text_contents()) == 359
    assert page.locator(".matrix span").first.text_content() == HOSTILE and not page.locator("img").count()
    page.locator("#front .point").last.hover(force=True)
    assert "conv1: 3 of 1x3" in page.locator("#front .hovertext").text_content()


def test_quant_and_prune_each_keep_their_report_and_spare_the_user_s(model, digits, tmp_path, opened):
    model = replace(model, task=digits.task)
    quantised = [flow.quant(model, digits, tmp_path / "small.pt", method="linear")["report"] for _ in range(2)]
    pruned = flow.prune(model, digits, tmp_path / "few.pt", keep=16)["report"]
    assert [*quantised, pruned] == [str(tmp_path / name) for name in ("report.html", "report.html", "few-report.html")]
    assert "chosen" in opened(tmp_path / "few-report.html").locator("#pruning .legend").text_content()
    (tmp_path / "report.html").write_text("mine")
    assert flow.quant(model, digits, tmp_path / "small.pt", method="linear")["report"].endswith("small-report.html")
    assert (tmp_path / "report.html").read_text() == "mine"


def test_the_weights_are_drawn_where_their_integers_lie(model):
    for layer in model.network.graph.weighted():
        integers = model.network.parameters[layer.name].weights[model.network.graph.taps(layer)].ravel()
        assert np.corrcoef(in_steps(model, layer), integers)[0, 1] > 0.9
        assert in_steps(model, layer).std() == pytest.approx(integers.std(), rel=0.15)
