import numpy as np
import pytest
from data_files import first_features, samples_of, write_table
from evo_export import flow
from evo_export.core import BadInput, golden, load_model
from evo_export.data import ColumnChoice, Wanted, load_dataset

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
        {"separator": "|"},
        {"separator": " "},
        {"separator": "   ", "before": "# ", "ending": " \n "},
        {"encoding": "utf-16", "separator": "\t"},
        {"encoding": "cp1252", "before": "Bäume für 5 €\n"},
        {"ending": "\r"},
        {"separator": " ", "before": "The trees of the park in spring\n"},
        {"separator": " ", "before": "# trees\n# 2026 1 2\n", "rows": ROWS[1:]},
        {"rows": [[row[3], *row[:3]] for row in ROWS], "before": "Trees,,,\n,,,\n"},
        {"rows": [["```"], *([row[3], *row[:3]] for row in ROWS), ["```"]]},
        {"before": "Rows,90\nPlace,the park\n"},
        {"before": "sep=;\n", "separator": ";"},
        {"rows": [ROWS[0], ["mm", "mm", "kg", ""], *ROWS[1:]]},
        {"rows": [["Size", "Size", "Weight", "Tree"], *ROWS]},
        {"rows": [*ROWS, ["1", "2", "3", "Total"]]},
        {"rows": [ROWS[0], *([str(number), *row] for number, row in enumerate(ROWS[1:]))]},
        {"rows": [ROWS[0], *([*row[:2], f'"{float(row[2]):,}"', row[3]] for row in ROWS[1:])]},
        {"rows": [ROWS[0], *([row[0], f"{row[1]} %", f'"${float(row[2]):,}"', row[3]] for row in ROWS[1:])]},
        {"rows": [[*ROWS[0], "Note"], *([*row, f'"seen, at\n{row[1]} m"'] for row in ROWS[1:])]},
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
    assert samples_of(found) == samples_of(clean) and found.task.classes == ("ash", "birch", "oak")


def test_columns_by_name_or_number_and_numeric_labels_with_gaps(tmp_path):
    numbered = [[*row[:3], {"ash": "3", "birch": "10.0", "oak": "22"}.get(row[3], row[3])] for row in ROWS]
    for choice in (ColumnChoice("kind", ["DEPTH"]), ColumnChoice(4, ["2"])):
        dataset = load_dataset(write(tmp_path, numbered), columns=choice)
        assert dataset.task.classes == ("3", "10", "22") and dataset.encoding.columns.features == (0, 2)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"rows": with_cell("deep")}, r"row 5, column 2 \(Depth\) holds 'deep'"),
        ({"rows": with_cell("5%")}, "row 5, column 2 .* one unit"),
        ({"rows": [*ROWS, *([f"<{limit}", *ROWS[1][1:]] for limit in range(25))]}, "row 92, column 1"),
        ({"rows": with_cell("inf")}, "row 5, column 2"),
        ({"rows": [*ROWS, *ROWS[1:] * 3, ["1", "#DIV/0!", "3", "ash"]]}, "row 362, column 2"),
        ({"rows": [*ROWS, *ROWS[1:] * 3, ["1", "2", "3", "ash", "4", "5"]]}, "362"),
        ({"rows": [ROWS[0], *([row[0] + " mm", *row[1:]] for row in ROWS[1:])]}, "row 2, column 1 .* plain number"),
        ({"rows": with_cell("1,5"), "separator": ";"}, "row 5, column 2 .* decimal mark"),
        ({"rows": with_cell("1,234"), "separator": ";"}, "thousands or decimals"),
        ({"rows": with_cell("1,2")}, "row 5 has more"),
        ({"rows": [row[:3] for row in ROWS]}, "--label-column"),
        ({"rows": [[row[3], *row[:2], str(number % 3)] for number, row in enumerate(ROWS[1:])]}, "--label-column"),
        ({"rows": with_cell(""), "separator": " "}, "row 5 has fewer"),
        ({"rows": ROWS[:1]}, "no rows"),
        ({"rows": []}, "no rows"),
        ({"before": "\x81\x8d", "encoding": "latin-1"}, "UTF-8"),
    ],
)
def test_an_unusable_table_is_refused_with_the_place(tmp_path, saved, message):
    with pytest.raises(BadInput, match=message):
        load_dataset(write(tmp_path, **saved))


def test_class_names_survive_excels_encodings(tmp_path):
    rows = [[*row[:3], row[3].replace("oak", "chêne")] for row in ROWS]
    for encoding in ("cp1252", "utf-16"):
        assert load_dataset(write(tmp_path, rows, encoding=encoding)).task.classes == ("ash", "birch", "chêne")


@pytest.mark.parametrize(("mark", "decimal"), [(".", "comma"), (",", "point")])
@pytest.mark.parametrize("separator", [";", ",", "\t"])
def test_a_mark_that_could_be_for_thousands_is_settled_or_refused(tmp_path, mark, decimal, separator):
    prices = [974, 1011, 30, 2500] * 8
    rows = [[f"{price:,}".replace(",", mark), number, "ab"[number % 2]] for number, price in enumerate(prices)]
    path = write_table(tmp_path / "t.csv", ["price", "n", "label"], rows, separator)
    with pytest.raises(BadInput, match=f"row 3, column 1 .*1{mark}011.*--decimal"):
        load_dataset(path)
    told = load_dataset(path, columns=ColumnChoice(decimal=decimal))
    proof = "0,5" if decimal == "comma" else "0.5"
    proven = load_dataset(write_table(path, ["price", "n", "label"], [[a, proof, c] for a, _, c in rows], separator))
    for dataset in (told, proven):
        assert set(np.concatenate(first_features(dataset)).round()) == set(prices)


@pytest.mark.parametrize("word", ["NA", "", "?", "null", "N/A"])
def test_a_row_without_a_label_is_left_out(tmp_path, word):
    dataset = load_dataset(write(tmp_path, with_cell(word, column=3)))
    assert dataset.read.classes == {"ash": 29, "birch": 30, "oak": 30}
    assert dataset.read.plain()["left_out"] == [{"what": "1 row from row 5", "why": "no label"}]


@pytest.mark.parametrize("classes", [("AS", "EU", "NA"), ("+", "-"), ("A", "B", "C", "a", "b", "c"), ("1", "2", "x")])
def test_classes_that_look_like_something_else(tmp_path, classes):
    rows = [[*row[:3], classes[number % len(classes)]] for number, row in enumerate(ROWS[1:])]
    assert load_dataset(write(tmp_path, [ROWS[0], *rows])).task.classes == classes


def test_text_and_empty_cells_are_read_by_rules_that_the_model_holds(tmp_path):
    """Only the soil tells an ash from a birch."""
    soils = {"ash": "Clay", "birch": "sand", "oak": "clay "}
    rows = [
        [soils[name], row[2] if number % 9 else "", name]
        for number, (row, name) in enumerate(zip(VALUES, NAMES, strict=True))
    ]
    rows[1][0] = "peat"
    path = write_table(tmp_path / "t.csv", ["soil", "mass", "kind"], rows)
    model = flow.train(path, tmp_path / "m.pt", epochs=30)["model"]
    encoding = load_model(model).network.encoding
    assert [each.values for each in encoding.columns.categories] == [("clay", "sand")]
    assert encoding.fill[2] == pytest.approx(np.median(VALUES[:, 2]), abs=20)
    new = [["SAND", 1e6], ["clay", 1e6], ["clay", 1e6 + 300], ["clay", "n/a"], ["clay", encoding.fill[2]]]
    found = flow.predict(model, [write_table(path, ["soil", "mass"], new)])["predictions"]
    assert [each["class"] for each in found[:3]] == ["birch", "ash", "oak"]
    assert found[3]["scores"] == found[4]["scores"]


def test_categories_that_are_spelt_anew_are_refused(tmp_path):
    rows = [[("male", "female")[number % 2], *row] for number, row in enumerate(ROWS[1:])]
    path = write_table(tmp_path / "t.csv", ["sex", *ROWS[0]], rows)
    dataset = load_dataset(path)
    write_table(path, ["sex", *ROWS[0]], [[row[0][0], *row[1:]] for row in rows])
    with pytest.raises(BadInput, match=r"column 1 \(sex\).*'f'.*female, male"):
        load_dataset(path, wanted=Wanted(dataset.shape, encoding=dataset.encoding))


def test_pythons_none_is_an_empty_cell(tmp_path):
    found = samples_of(load_dataset(write(tmp_path, with_cell("None"))))
    assert found == samples_of(load_dataset(write(tmp_path, with_cell(""))))


def test_a_spreadsheet_is_refused_with_the_way_out(tmp_path):
    with pytest.raises(BadInput, match="CSV UTF-8"):
        load_dataset(write(tmp_path).rename(tmp_path / "trees.xlsx"))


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
