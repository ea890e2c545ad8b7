"""What a run folder keeps, what it does again, and what it refuses."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from evo_export import flow
from evo_export.core import BadInput, Classify, load_model
from evo_export.core.mac import parse_macs
from evo_export.core.system.files import staged_folder
from evo_export.data import load_dataset
from evo_export.flow import steps
from evo_export.flow.reading import data_digest
from evo_export.flow.steps import Step, Steps
from evo_export.quant import quantised_model


@dataclass(frozen=True)
class Made:
    file: Path


EXPORT = Step(name="export", outcome=Made, needs={"model": "a", "rate": 1.0}, outputs=("project",))
TRAINING = Step(
    name="search",
    outcome=Made,
    needs={"data": "a", "seed": 0},
    guides={"board": "small"},
    outputs=("one.pt", "two.pt"),
    trains=True,
    journal="journal",
)


def export(folder, step=EXPORT):
    """Gives whether the work was done, and not kept."""
    done = []

    def work():
        with staged_folder(folder / "project", step.name) as staging:
            done.append((staging / "core.v").write_text("module"))
        return Made(folder / "project" / "core.v")

    assert Steps(folder).do(step, work) == Made(folder / "project" / "core.v")
    return bool(done)


def train(folder):
    with staged_folder(folder, TRAINING.name) as staging:
        for name in TRAINING.outputs:
            (staging / name).write_text(name)
        Steps(folder).finish(TRAINING, Made(folder / "one.pt"), staging)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_export_is_kept_until_a_need_or_a_file_changes(tmp_path):
    assert export(tmp_path / "run") and not export(tmp_path / "run")
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert not export(moved)
    (moved / "project" / "core.v").unlink()
    assert export(moved)
    assert export(moved, replace(EXPORT, needs={"model": "a", "rate": 2.0}))


def test_trained_models_are_never_replaced(tmp_path):
    train(tmp_path)
    assert Steps(tmp_path).kept(replace(TRAINING, guides={"board": "large"})) == Made(tmp_path / "one.pt")
    with pytest.raises(BadInput, match="a different --data, --seed; choose another --out"):
        Steps(tmp_path).kept(replace(TRAINING, needs={"data": "b", "seed": 1}))
    (tmp_path / "two.pt").write_text("another model")
    with pytest.raises(BadInput, match=r"two\.pt is not as evo-export wrote it"):
        Steps(tmp_path).kept(TRAINING)
    (tmp_path / "two.pt").unlink()
    with pytest.raises(BadInput, match=r"lacks two\.pt"):
        Steps(tmp_path).kept(TRAINING)
    (tmp_path / "steps.json").unlink()
    with pytest.raises(BadInput, match="does not list"):
        Steps(tmp_path).kept(TRAINING)
    (tmp_path / "one.pt").unlink()
    assert Steps(tmp_path).kept(TRAINING) is None


def test_a_stopped_step_carries_on_only_with_the_same_guides_too(tmp_path):
    folder = tmp_path / "runs" / "mine"
    with pytest.raises(KeyboardInterrupt), Steps(folder).resumable(TRAINING):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    with pytest.raises(KeyboardInterrupt), Steps(folder).resumable(TRAINING):
        (folder / "journal").touch()
        raise KeyboardInterrupt
    assert Steps(folder).kept(TRAINING) is None
    with pytest.raises(BadInput, match="a stopped search with a different --board"):
        Steps(folder).kept(replace(TRAINING, guides={"board": "large"}))


@pytest.mark.parametrize("content", [b"", b"\xff", b'{"release": 1}'])
def test_a_damaged_record_is_refused(tmp_path, content):
    (tmp_path / "steps.json").write_bytes(content)
    with pytest.raises(BadInput, match=r"damaged steps\.json"):
        Steps(tmp_path)


def test_another_release_s_folder_is_refused(tmp_path, monkeypatch):
    export(tmp_path)
    monkeypatch.setattr(steps, "version", lambda package: "9.0")
    with pytest.raises(BadInput, match=r"was made by evo-export 0\.\d"):
        Steps(tmp_path)


@pytest.mark.parametrize("left", ["search.json", "search.journal"])
def test_a_folder_of_release_0_4_stays_as_it_is(model_file, tmp_path, left):
    """A finished search of that release left the first file beside its models, and a stopped one the second."""
    folder = tmp_path / "old"
    folder.mkdir()
    (folder / left).write_text(json.dumps({"settings": {"seed": 0}, "evaluations": 2, "seconds": 9.5}))
    for name in ("ref1.pt", "ref2.pt", "ref3.pt") if left == "search.json" else ():
        shutil.copy(model_file, folder / name)
    before = contents(folder)
    for command in (flow.search, flow.run):
        with pytest.raises(BadInput, match="stays as it is; choose another --out") as refusal:
            command("digits", folder)
        assert (f"--model {folder / 'ref2.pt'}" in str(refusal.value)) == (left == "search.json")
    assert contents(folder) == before


def test_data_in_other_units_or_with_other_names_is_other_data(tmp_path):
    values = np.random.default_rng(0).normal(size=(90, 2)).round(3)

    def digest_of(name, header="mass,size,kind", factor=1, classes="abc", seed=0):
        rows = [f"{mass * factor},{size},{classes[number % 3]}" for number, (mass, size) in enumerate(values)]
        (tmp_path / name).write_text("\n".join([header, *rows]))
        return data_digest(load_dataset(tmp_path / name, split_seed=seed))

    usual = digest_of("wine.csv")
    assert digest_of("renamed.csv") == usual
    changes = {"factor": 1000}, {"header": "size,mass,kind"}, {"classes": "xyz"}, {"seed": 1}
    assert len({usual, *(digest_of("wine.csv", **change) for change in changes)}) == 1 + len(changes)


@pytest.fixture(scope="module")
def model(trained, digits):
    return quantised_model(trained, digits, 0)


def test_no_figure_outlives_a_change_of_mac(model, digits, tmp_path):
    stored = model.origin.validation["accuracy"]
    assert flow.info(model, mac="exact")["validation_accuracy"] == stored
    assert not [key for key in flow.info(model, mac="ilm:1") if key.startswith("validation")]
    rough = replace(model, network=model.network.with_macs(parse_macs("ilm:1", model.network.graph)))
    expected = digits.figures(rough.scores(digits.validation.inputs), digits.validation.targets)["accuracy"]
    assert flow.info(model, mac="ilm:1", data="digits")["validation_accuracy"] == expected != stored
    np.savez(tmp_path / "other.npz", x_train=digits.train.inputs, y_train=digits.train.targets)
    assert "validation_accuracy" not in flow.info(model, mac="ilm:1", data=tmp_path / "other.npz")


def test_a_run_does_each_thing_once_and_again_only_what_a_change_touches(tmp_path, built):
    def run(**options):
        said = []
        built.clear()
        result = flow.run("digits", tmp_path, progress=lambda step, done=None: said.append(step), **options)
        assert said.count("Evaluating") == said.count("Writing the report") == 1
        return result | {"seconds": 0}

    small = {"evaluations": 2, "max_mults": 2000}
    first = run(**small)
    assert built == ["hls", "rtl", "bitstream"] and first["search"]["report"] == first["report"]
    assert run(**small) == first and not built
    assert run(**small, rate=5000)["search"] == first["search"] and built == ["rtl", "bitstream"]
    rough = run(**small, rate=5000, mac="ilm:1")
    assert built == ["hls", "rtl", "bitstream"]
    measured = flow.info(first["model"], mac="ilm:1", data="digits")["validation_accuracy"]
    assert rough["validation_accuracy"] == measured != first["validation_accuracy"]


def test_a_run_from_a_model_stores_the_figure_of_its_mac_and_notices_other_class_names(model, tmp_path, built):
    result = flow.run("digits", tmp_path, model=model, mac="ilm:1")
    measured = flow.info(model, mac="ilm:1", data="digits")["validation_accuracy"]
    assert load_model(result["model"]).origin.validated == result["validation_accuracy"] == measured
    with pytest.raises(BadInput, match="different --mac;"):
        flow.run("digits", tmp_path, model=model)
    renamed = replace(model, task=Classify(model.task.classes[::-1]))
    with pytest.raises(BadInput, match=r"different .*--model"):
        flow.run("digits", tmp_path, model=renamed, mac="ilm:1")
