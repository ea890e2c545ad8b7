"""The roles of a table's columns."""

import numpy as np
import pytest
from data_files import write_table
from evo_export.core import BadInput, Shape
from evo_export.data import ColumnChoice, TaskChoice, Wanted, load_dataset

RNG = np.random.default_rng(0)
COUNT = 120
KINDS = {
    "real": lambda: RNG.normal(size=COUNT).round(3),
    "whole": lambda: RNG.integers(-20, 20, COUNT),
    "flag": lambda: RNG.integers(0, 2, COUNT),
    "text": lambda: RNG.choice(["red", "green", "blue"], COUNT),
    "counter": lambda: np.arange(COUNT),
}


def table(tmp_path, **columns):
    cells = [KINDS[kind]() if isinstance(kind, str) else kind for kind in columns.values()]
    return write_table(tmp_path / "t.csv", list(columns), zip(*cells, strict=True))


@pytest.mark.parametrize(
    ("columns", "label"),
    [
        ({"x": "whole", "y": "whole", "z": "whole", "activity": "flag"}, "activity"),
        ({"sex": "text", "a": "real", "outcome": "flag", "b": "real"}, "outcome"),
        ({"class": "text", "label": "flag", "a": "real", "town": "text"}, "label"),
        ({"class": "flag", "a": "real", "town": "text"}, "class"),
        ({"n": "counter", "a": "real", "b": "whole", "ripe": "flag"}, "ripe"),
        ({"a": "real", "colour": "text", "y": "flag"}, "y"),
    ],
)
def test_the_label_is_found_where_the_table_leaves_no_doubt(tmp_path, columns, label):
    assert load_dataset(table(tmp_path, **columns)).read.label == label


@pytest.mark.parametrize(
    ("columns", "option"),
    [
        ({"sex": "text", "a": "real", "sick": "flag", "b": "real"}, "--label-column sick"),
        ({"a": "real", "sick": "flag", "sex": "text"}, "--label-column sick"),
        ({"survived": "flag", "class": "text", "fare": "real", "alone": "flag"}, "--label-column"),
        ({"species": "text", "a": "real", "sex": "text"}, "--label-column species"),
        ({"x": "real", "y": "whole", "z": "real", "town": "text", "moving": "flag"}, "--label-column moving"),
        ({"town": "text", "area": "real", "price": "real"}, "--task regress --label-column price"),
        ({"price": "real", "area": "real", "rooms": RNG.integers(1, 6, COUNT)}, "--task regress --label-column price"),
        ({"digit": np.arange(COUNT) * 7 % 10, "a": "real", "fold": "flag"}, "add --label-column digit"),
        ({"a": "real", "target": "real"}, "--task regress --label-column target"),
    ],
)
def test_a_doubtful_label_is_refused_with_the_likely_option(tmp_path, columns, option):
    with pytest.raises(BadInput, match=option):
        load_dataset(table(tmp_path, **columns))


def test_values_to_predict_come_from_one_column_or_several(tmp_path):
    path = table(tmp_path, town="text", area="real", rent="real", price="real")
    assert load_dataset(path, task=TaskChoice("regress")).task.targets == ("price",)
    for label in (["price", 3], "price,rent"):
        dataset = load_dataset(path, columns=ColumnChoice(label))
        assert dataset.task.targets == ("price", "rent") and dataset.train.targets.shape[1] == 2
        assert dataset.encoding.columns.features == (0, 1)


def test_a_detectors_table_needs_no_label(tmp_path):
    anomaly = TaskChoice("anomaly")
    assert not load_dataset(table(tmp_path, a="real", b="real"), task=anomaly).labelled
    path = table(tmp_path, mode="text", a="real", b="real")
    with pytest.raises(BadInput, match="--label-column none"):
        load_dataset(path, task=anomaly)
    assert load_dataset(path, task=anomaly, columns=ColumnChoice("none")).shape.size == 5
    assert load_dataset(path, task=TaskChoice("anomaly", "red")).read.label == "mode"


NO_FEATURES = {
    "sample_no": np.cumsum(RNG.integers(1, 4, COUNT)),
    "countdown": -np.cumsum(RNG.geometric(0.1, COUNT)),
    "shuffled": RNG.permutation(COUNT),
    "restarting": np.arange(COUNT) % 40,
    "clock": np.arange(COUNT) * 0.02 + RNG.uniform(0, 0.005, COUNT),
    "time_s": np.cumsum(RNG.exponential(size=COUNT)).round(),
    "logged": 1_700_000_000 + RNG.integers(0, 10**6, COUNT),
    "day": [f"2026-03-{1 + number // 10:02}" for number in range(COUNT)],
    "contact": 7_700_900_000 + RNG.integers(0, 999, COUNT),
    "patientId": RNG.integers(0, 9, COUNT),
    "Name": RNG.choice(["Ada", "Bo", "Cy"], COUNT),
    "remark": [f"seen {number % 50} times" for number in range(COUNT)],
    "label_name": "text",
    "first_name": "text",
    "source_file": "text",
    "seen": [f"March {1 + number % 9}, 2026" for number in range(COUNT)],
    "time": RNG.permutation(COUNT) * 0.02,
    "at": 1.7e9 + RNG.uniform(0, 1e5, COUNT),
    "Unnamed: 0": RNG.choice(10**5, COUNT, replace=False),
    "unused": [""] * COUNT,
}
FEATURES = {
    "sorted": np.sort(RNG.normal(size=COUNT)),
    "sorted_age": np.sort(RNG.integers(18, 80, COUNT)),
    "reaction_time": RNG.uniform(size=COUNT),
    "refractive_index": RNG.uniform(size=COUNT),
    "clicks_per_session": RNG.integers(0, 30, COUNT),
    "income": RNG.integers(10**4, 10**7, COUNT),
    "sorted_price": np.sort(RNG.choice(10**6, COUNT, replace=False)),
    "Temperature (C)": np.arange(COUNT),
    "freq_hz": RNG.integers(2_400_000_000, 2_500_000_000, COUNT),
    "city_name": "text",
    "sales_to_date": "real",
    "doors": RNG.choice(["2", "3", "4", "more"], COUNT),
}


@pytest.mark.parametrize("name", [*NO_FEATURES, *FEATURES])
def test_counters_times_names_and_free_text_are_no_features(tmp_path, name):
    dataset = load_dataset(table(tmp_path, a="real", **{name: (NO_FEATURES | FEATURES)[name]}, label="flag"))
    assert dataset.encoding.columns.features == ((0, 1) if name in FEATURES else (0,))
    assert [each.what for each in dataset.read.left_out] == ([] if name in FEATURES else [f"column 2 ({name})"])


def test_a_table_of_text_alone_is_read_with_its_header_and_without(tmp_path):
    dataset = load_dataset(table(tmp_path, cap="text", stem="text", label="text"))
    assert dataset.encoding.columns.names == ("cap", "stem", "label")
    path = write_table(tmp_path / "t.csv", None, [["red", "blue", "green"]])
    one_row = load_dataset(path, wanted=Wanted(dataset.shape, encoding=dataset.encoding))
    assert (one_row.test.inputs.ravel() > 0).tolist() == [False, False, True, True, False, False]


@pytest.mark.parametrize(
    "rising",
    [
        [f"lot {row // 8}" for row in range(COUNT)],
        np.cumsum(RNG.uniform(size=COUNT)),
        45000 + np.arange(COUNT) // 4,
        np.linspace(90, 10, COUNT),
    ],
)
def test_a_column_that_rises_with_the_labels_is_asked_about(tmp_path, rising):
    path = table(tmp_path, a="real", v=rising, label=np.repeat(["x", "y", "z"], COUNT // 3))
    with pytest.raises(BadInput, match=r"--ignore-column 2.*--keep-column 2"):
        load_dataset(path)
    assert load_dataset(path, columns=ColumnChoice(kept=[2])).encoding.columns.features == (0, 1)


def test_a_sweep_or_a_grid_is_no_clock(tmp_path):
    swept = np.linspace(0, 6, COUNT)
    assert load_dataset(table(tmp_path, u=swept, y=np.sin(swept)), task=TaskChoice("regress")).shape.size == 1
    u, v = np.divmod(np.arange(900), 30)
    assert load_dataset(table(tmp_path, u=u / 3, v=v / 3, label=u > v)).shape.size == 2


def test_a_measurement_that_the_table_is_sorted_by_stays_a_feature(tmp_path):
    values = np.sort(np.random.default_rng(0).normal(size=COUNT))
    assert load_dataset(table(tmp_path, a="real", v=values, label=values > 0)).shape.size == 2


@pytest.mark.parametrize(("name", "size"), [("species", 1), ("label_encoded", 1), ("colour", 4)])
def test_another_spelling_of_the_label_is_no_feature(tmp_path, name, size):
    text = KINDS["text"]()
    path = table(tmp_path, a="real", **{name: text}, label=np.unique(text, return_inverse=True)[1])
    assert load_dataset(path).shape.size == size


def test_a_regressor_asks_if_the_last_column_is_not_the_likely_one(tmp_path):
    with pytest.raises(BadInput, match="--label-column price"):
        load_dataset(table(tmp_path, age="whole", price="real", area="real"), task=TaskChoice("regress"))


def test_many_numbered_classes_may_have_a_word_among_them(tmp_path):
    assert load_dataset(table(tmp_path, a="real", label=[*range(23), "other"] * 5)).task.width == 24


def test_a_counter_is_a_feature_when_asked_for(tmp_path):
    path = table(tmp_path, step="counter", a="real", label="flag")
    assert load_dataset(path, columns=ColumnChoice(kept=["step"])).encoding.columns.features == (0, 1)


def test_a_model_from_elsewhere_gets_as_many_columns_as_it_takes(tmp_path):
    def roles(width, **columns):
        found = load_dataset(table(tmp_path, **columns), wanted=Wanted(Shape(1, 1, width))).encoding.columns
        return found.features, found.labels

    assert roles(2, step="counter", a="real", label="flag") == ((0, 1), (2,))
    assert roles(1, step="counter", a="real", label="flag") == ((1,), (2,))
    assert roles(2, step="counter", a="real", b="real") == ((1, 2), ())
    assert roles(2, a="real", b="flag") == ((0, 1), ())
    with pytest.raises(BadInput, match="the model takes 2"):
        roles(2, a="real", label="flag")
    with pytest.raises(BadInput, match="not a plain number"):
        roles(2, a="real", town="text", label="flag")


def test_an_encoding_holds_no_samples_value(tmp_path):
    columns = {
        "height": RNG.uniform(4, 8, COUNT).round(1),
        "salary": RNG.integers(30_001, 90_000, COUNT),
        "constant": [1234.5] * COUNT,
        "job": ["astronaut", *["clerk"] * 60, *["cook"] * 59],
    }
    encoding = load_dataset(table(tmp_path, **columns, label="flag")).encoding
    assert "astronaut" not in repr(encoding)
    high = np.add(encoding.low, 255 * encoding.unit)
    for channel, name in enumerate(["height", "salary", "constant"]):
        ends = encoding.low[channel], high[channel], encoding.usual.low[channel], encoding.usual.high[channel]
        assert not np.isclose(np.array(ends)[:, None], [min(columns[name]), max(columns[name])], rtol=1e-7).any()
    assert encoding.fill[1] not in columns["salary"]


def test_the_hash_covers_names_units_and_options(tmp_path):
    a, b, label = KINDS["real"](), KINDS["real"](), KINDS["text"]()
    group = np.arange(COUNT) // 6 % 11

    def sha256(choice=None, **columns):
        choice = choice or ColumnChoice(ignored=["site"])
        return load_dataset(table(tmp_path, site=group, **columns), columns=choice).sha256

    hashes = [
        sha256(a=a, b=b, label=label),
        sha256(a=a * 1024, b=b, label=label),
        sha256(a=a + 1e-9, b=b, label=label),
        sha256(c=a, b=b, label=label),
        sha256(a=a, b=b, label=np.char.add(label, "dish")),
        sha256(ColumnChoice(group="site"), a=a, b=b, label=label),
    ]
    assert len(set(hashes)) == len(hashes) and sha256(a=a, b=b, label=label) == hashes[0]
