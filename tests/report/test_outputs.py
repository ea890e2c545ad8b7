"""Each task's part of the report, as headless Chromium shows it."""

import re
from dataclasses import replace

import numpy as np
import pytest
from evo_export.core.system.progress import silent
from evo_export.core.tasks import Classify, Regress, Several
from evo_export.core.tasks.summaries import Bins
from evo_export.data import TaskChoice, load_dataset
from evo_export.flow.reporting import write_report
from evo_export.quant import quantised_model
from evo_export.report.charts import front_chart, progress_chart
from evo_export.train import Recipe, fit, float_scores
from evo_export.train.templates import chained
from hypothesis import given
from hypothesis import strategies as st
from networks import seeds

HOSTILE = "</script><img src=x onerror=alert(1)>é"


def learnt(folder, choice=None, **arrays):
    np.savez(folder / "rows.npz", **arrays)
    dataset = load_dataset(folder / "rows.npz", task=choice)
    graph = chained(dataset.shape, [], [24], dataset.task.width)
    return quantised_model(fit(graph, dataset, Recipe(3), seed=0).network, dataset, 0), dataset


def scores_of(model, dataset):
    return model.scores(model.network.encoding.rounded(dataset.test.inputs))


@pytest.fixture
def shown(tmp_path, opened):
    def show(model, dataset):
        page = opened(write_report(tmp_path / "model.pt", model, dataset, silent), width=360)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert not page.locator("img").count() and "image" not in page.locator("body").inner_text()
        return page

    return show


def figures_on(page, selector=".figures"):
    titles, values = (page.locator(f"{selector} {tag}").all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(titles, values, strict=True))


def traces_of(page, chart):
    return page.evaluate("id => document.getElementById(id).data", chart)


def test_each_of_many_classes_has_its_recall(tmp_path, shown):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(26), [200, *[20] * 25])
    model, dataset = learnt(tmp_path, x_train=np.eye(26)[labels] + rng.normal(0, 0.3, (700, 26)), y_train=labels)
    measured = dataset.figures(scores_of(model, dataset), dataset.test.targets)
    page = shown(model, dataset)
    assert figures_on(page)["balanced accuracy"] == f"{measured['balanced_accuracy']:.2%}"
    assert (
        figures_on(page, ".headlines")["test balanced accuracy, as integers"] == figures_on(page)["balanced accuracy"]
    )
    names = page.locator(".matrix th:not(.column) span, details .prose").all_text_contents()
    recalls = dict(zip(names, page.locator("td.recall").all_text_contents(), strict=True))
    assert recalls == {name: f"{recall:.1%}" for name, recall in measured["recall"].items()}


def test_each_target_is_drawn_in_its_own_units_and_no_value_is_given_away(tmp_path, shown):
    x = np.random.default_rng(0).uniform(0, 1, (600, 2))
    model, dataset = learnt(tmp_path, x_train=x, y_train=x * [3e5, 1e-3] + [1e6, 0])
    model = replace(model, task=replace(model.task, targets=(HOSTILE, "gap"), name=HOSTILE))
    errors = model.task.figures(scores_of(model, dataset), dataset.test.targets)["rmse_by_target"]
    page = shown(model, dataset)
    captions = page.locator(".output figcaption").all_text_contents()
    assert captions == [f"{name} RMSE {error:.4g}" for name, error in errors.items()]
    for number, true in enumerate(dataset.test.targets.T, 1):
        cells, _ = traces_of(page, f"output-1-{number}")
        counts = np.nan_to_num(np.array(cells["z"], float))
        assert (counts.sum(axis=0) == np.histogram(true, cells["x"])[0]).all() and counts.sum() == len(true)
    numbers = re.findall(r"\d+\.?\d*(?:e-?\d+)?", page.evaluate("JSON.stringify(charts)"))
    assert not np.isclose(np.array(numbers, float)[:, None], dataset.test.targets.ravel(), rtol=1e-6, atol=0).any()


def readings(count):
    rng = np.random.default_rng(0)
    return rng.normal(0, 1, (count, 1)) + rng.normal(0, 0.1, (count, 3))


def test_a_detector_shows_its_rates_and_where_its_threshold_lies(tmp_path, shown):
    is_worn = np.arange(1000) % 10 == 0
    x = readings(1000) + is_worn[:, None] * [0, 1, 0]
    model, dataset = learnt(tmp_path, TaskChoice("anomaly"), x_train=x, y_train=is_worn * 1)
    measured = dataset.figures(scores_of(model, dataset), dataset.test.targets)
    page = shown(model, dataset)
    assert figures_on(page) == {
        "AUC": f"{measured['auc']:.4f}",
        "false-alarm rate": f"{measured['false_alarm_rate']:.2%}",
        "detection rate": f"{measured['detection_rate']:.2%}",
    }
    normal, anomalous, threshold = traces_of(page, "output-1-1")
    assert (normal["name"], anomalous["name"]) == ("normal (180)", "anomalous (20)")
    assert threshold["x"][0] == pytest.approx(model.task.threshold, rel=1e-3)
    assert "made-up" not in page.locator("body").inner_text()


def test_made_up_anomalies_are_called_so(tmp_path, shown):
    page = shown(*learnt(tmp_path, TaskChoice("anomaly"), x=readings(300)))
    assert "validation AUC on made-up anomalies, as integers" in figures_on(page, ".headlines")
    titles = ["AUC on made-up anomalies", "of the samples are flagged", "detection rate on made-up anomalies"]
    assert list(figures_on(page)) == titles
    assert [trace["name"] for trace in traces_of(page, "output-1-1")][:2] == [
        "unlabelled (60)",
        "made-up anomalies (500)",
    ]


def test_each_of_several_outputs_has_a_section(tmp_path, shown):
    x = np.random.default_rng(0).normal(0, 1, (400, 3))
    model, dataset = learnt(tmp_path, x_train=x, y_train=x.argmax(axis=1))
    task = Several((Classify(("a", "b"), name="kind"), Regress(("mm",), (50,), (10,), name="size")))
    dataset = replace(dataset, task=task, test=dataset.test.take(np.flatnonzero(dataset.test.targets < 2)))
    page = shown(replace(model, task=task), dataset)
    assert page.locator(".output h2").all_text_contents() == ["Classes: kind", "Predicted values: size"]
    strayed = (scores_of(model, dataset) - float_scores(model.float_network, dataset.test.inputs))[:, 2]
    assert figures_on(page)["deviation from the float model"] == f"{np.sqrt(np.square(strayed).mean()):.2%}"
    assert page.locator("#output-2-1 .xtitle").text_content() == "the float model's value"


def test_the_charts_of_an_error_go_downwards():
    def net(mults, error, model=""):
        facts = {"validation_rmse": error, "validation_loss": error, "layers": {"<b>": "8 units"}, "model": model}
        return facts | {"round": "final", "mults": mults, "seconds": mults}

    nets = [net(100, 9.0, "ref3"), net(150, None), net(200, 12.0), net(300, 5.0, "ref1 ref2")]
    search = {"metric": "rmse", "candidates": nets, "original": net(900, 6.0) | {"name": "the original"}}
    front, progress = front_chart(search), progress_chart(search)
    assert list(front["data"][0]["y"]) == [9, 5] and progress["data"][0]["y"] == [9, 9, 5]
    assert front["layout"]["yaxis"]["title"]["text"] == "validation RMSE (lower is better)"
    assert "%" not in front["layout"]["yaxis"]["tickformat"]
    assert front["data"][1]["text"][0] == "<b>9 at 100</b><br>&lt;b&gt;: 8 units"


@given(seeds, st.integers(1, 300), st.integers(-9, 9), st.floats(-1e4, 1e4), st.booleans())
def test_bins_are_few_and_coarse_whatever_the_values(seed, count, exponent, offset, has_tails):
    rng = np.random.default_rng(seed)
    spread = 10.0**exponent
    values = spread * (offset + (rng.standard_cauchy(count) if has_tails else rng.normal(size=count)))
    bins = Bins.around(values, least_range=spread)
    assert 1 <= bins.size <= 41 and np.diff(bins.edges).min() > spread / 41
    is_inside = (bins.edges[bins.of(values)] <= values) & (values <= bins.edges[bins.of(values) + 1])
    assert bins.has_outliers == (not is_inside.all()) and (~is_inside).sum() <= 2 + 0.02 * count
