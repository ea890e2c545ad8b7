import numpy as np
import pytest
from evo_export import flow
from evo_export.core import BadInput, golden, load_model
from evo_export.data import ColumnChoice, load_dataset

RNG = np.random.default_rng(0)
NAMES = np.repeat(["ash", "birch", "oak"], 30)
VALUES = (RNG.normal(np.repeat(np.eye(3), 30, axis=0) * 6) * [1e-3, 1, 50] + [0, -7, 1e6]).round(6)
ROWS = [["Width", "Depth", "Mass", "Kind"], *([*map(str, row), name] for row, name in zip(VALUES, NAMES, strict=True))]


def write(tmp_path, rows=ROWS, separator=",", before="", ending="\n", encoding="utf-8"):
    path = tmp_path / "trees.csv"
    path.write_bytes((before + "".join(separator.join(row) + ending for row in rows)).encode(encoding))
    return path


def with_cell(text, row=5, column=1):
    rows = [list(each) for each in ROWS]
    rows[row - 1][column] = text
    return rows


@pytest.mark.parametrize(
    "saved",
    [
        {"rows": ROWS[1:]},
        {"separator": ";"},
        {"separator": "\t"},
        {"separator": ", "},
        {"ending": "\r\n", "encoding": "utf-8-sig"},
        {"ending": ",\n\n"},
        {"before": "Trees of the park, 2026\n\n"},
        {"before": "Trees,,,\n,,,\n"},
        {"rows": [[f'"{cell}"' for cell in row] for row in ROWS]},
        {"rows": [[cell.replace(".", ",") for cell in row] for row in ROWS], "separator": ";"},
        {"rows": [[row[3], *row[:3]] for row in ROWS]},
        {"rows": [["" if not number else str(number - 1), *row] for number, row in enumerate(ROWS)]},
        {"rows": with_cell("ASH ", column=3)},
        {"rows": [["400", "410", "420", "variety"], *ROWS[1:]]},
        {"rows": [[str(1000 + number) if number else "sample", *row] for number, row in enumerate(ROWS)]},
    ],
)
def test_a_table_as_people_save_it_gives_the_same_dataset(tmp_path, saved):
    clean = load_dataset(write(tmp_path))
    found = load_dataset(write(tmp_path, **saved))
    assert (found.sha256, found.task.classes) == (clean.sha256, ("ash", "birch", "oak"))


def test_columns_by_name_or_number_and_numeric_labels_with_gaps(tmp_path):
    numbered = [[*row[:3], {"ash": "3", "birch": "10.0", "oak": "22"}.get(row[3], row[3])] for row in ROWS]
    for choice in (ColumnChoice("kind", ["DEPTH"]), ColumnChoice(4, ["2"])):
        dataset = load_dataset(write(tmp_path, numbered), columns=choice)
        assert dataset.task.classes == ("3", "10", "22") and dataset.encoding.columns.features == (0, 2)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"rows": with_cell("")}, r"row 5, column 2 \(Depth\) is empty"),
        ({"rows": with_cell("deep")}, r"row 5, column 2 \(Depth\) holds 'deep'"),
        ({"rows": with_cell("nan")}, "row 5, column 2"),
        ({"rows": with_cell("", column=3)}, "row 5, column 4"),
        ({"rows": with_cell("1,234"), "separator": ";"}, "thousands or decimals"),
        ({"rows": with_cell("1,2")}, "row 5 has more"),
        ({"rows": [row[:3] for row in ROWS]}, "--label-column"),
        ({"rows": [[row[3], *row[:2], str(number % 3)] for number, row in enumerate(ROWS[1:])]}, "--label-column"),
        ({"rows": [["", "NA", "1", "ash"], *ROWS[1:]]}, "row 1, column 1 is empty"),
        ({"separator": " "}, "one column"),
        ({"rows": ROWS[:1]}, "no rows"),
        ({"rows": []}, "no rows"),
        ({"encoding": "utf-16"}, "UTF-8"),
    ],
)
def test_an_unusable_table_is_refused_with_the_place(tmp_path, saved, message):
    with pytest.raises(BadInput, match=message):
        load_dataset(write(tmp_path, **saved))


def test_an_outlier_does_not_flatten_its_column(tmp_path):
    dataset = load_dataset(write(tmp_path, [*with_cell("1e9"), *ROWS[1:] * 3]))
    assert len(np.unique(dataset.train.inputs[..., 1])) > 30


def test_a_model_keeps_its_tables_scaling_and_columns(tmp_path):
    path = flow.train(write(tmp_path), tmp_path / "m.pt", epochs=10, ignore_column="depth")["model"]
    assert flow.evaluate(path, write(tmp_path))["accuracy"] > 0.9
    assert flow.onnx(path, tmp_path / "m.onnx", data=write(tmp_path))["mismatches"] == 0
    assert "note" not in flow.evaluate(path, write(tmp_path))
    for rows in (ROWS[:-1], ROWS[:4]):
        changed = flow.evaluate(path, write(tmp_path, rows))
        assert changed["images"] == len(rows) - 1 and "note" in changed
    expected = golden.scores(load_model(path).network, VALUES[:3, [0, 2]]).tolist()
    for rows in (ROWS[:4], [row[2::-1] for row in ROWS[:4]], [row[0:3:2] for row in ROWS[1:4]]):
        assert [each["scores"] for each in flow.predict(path, [write(tmp_path, rows)])["predictions"]] == expected
    with pytest.raises(BadInput, match="column 'Mass'"):
        flow.predict(path, [write(tmp_path, [row[:2] for row in ROWS])])


@pytest.mark.slow
def test_a_table_goes_through_a_sigmoid_to_a_verified_icebreaker_bitstream(tmp_path):
    model = flow.train(write(tmp_path), tmp_path / "m.pt", net="leaf-mlp", epochs=10)["model"]
    result = flow.run(write(tmp_path), tmp_path / "run", model=model, board="icebreaker")
    assert all(result[step]["mismatches"] == 0 for step in ("onnx", "hls", "rtl", "bitstream"))
    assert all((tmp_path / "run" / step / "input_map.json").exists() for step in ("hls", "rtl", "bitstream"))
