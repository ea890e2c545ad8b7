import numpy as np
import pytest
import soundfile
from data_files import model_of, require_same_for_its_model, samples_of, striped_images, write_images, write_table
from evo_export.core import BadInput
from evo_export.core.encoding import Numbers, Pixels
from evo_export.core.layers import Shape
from evo_export.data import ColumnChoice, LayoutChoice, TaskChoice, Wanted, load_dataset, read_recording
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import motion, write_chirps

LABELS = np.arange(60) % 3
WINDOWS = np.array([motion(label, 40, np.random.default_rng(seed)) for seed, label in enumerate(LABELS)])
NAMES = ("walk", "jog", "run")


def load(path, **layout):
    return load_dataset(path, layout=LayoutChoice(**layout))


def saved(folder, **arrays):
    np.savez(folder / "d.npz", **arrays)
    return folder / "d.npz"


def values_of(dataset, part):
    return np.rint(part.inputs * dataset.encoding.unit + dataset.encoding.low).astype(int)[:, 0]


@pytest.mark.parametrize(
    ("steps", "channels", "says"), [(40, 6, False), (128, 32, False), (20, 20, True), (9, 40, True)]
)
def test_a_signal_has_any_number_of_channels_either_way_round(tmp_path, steps, channels, says):
    x = np.random.default_rng(0).normal(size=(60, steps, channels))
    last = load(saved(tmp_path, X=x, y=LABELS), channels="last" if says else None)
    path = saved(tmp_path, X=x.swapaxes(1, 2), y=LABELS)
    first = load(path, channels="first" if says else None)
    assert first.shape == (1, steps, channels) and samples_of(first) == samples_of(last)
    require_same_for_its_model(path, first)


def test_six_axes_in_bytes_are_no_grey_picture(tmp_path):
    dataset = load(saved(tmp_path, X=np.random.default_rng(0).integers(0, 256, (60, 64, 6), np.uint8), y=LABELS))
    assert dataset.shape == (1, 64, 6) and isinstance(dataset.encoding, Numbers)


@pytest.mark.parametrize("order", ["first", "last"])
def test_a_csv_row_may_be_a_window_whose_header_names_the_channels(tmp_path, order):
    names = np.array([[f"{axis}_{step}" for axis in ("ax", "ay", "az")] for step in range(40)])
    flat = (lambda each: each.T.ravel()) if order == "first" else np.ravel
    rows = [[*flat(window), NAMES[label]] for window, label in zip(WINDOWS, LABELS, strict=True)]
    path = write_table(tmp_path / "rows.csv", [*flat(names), "label"], rows)
    table = load(path)
    (signals,) = (read() for read in table.other_readings)
    assert table.shape == (1, 1, 120) and (signals.test.targets == table.test.targets).all()
    assert values_of(signals, signals.train)[0].tolist() in WINDOWS.tolist()
    assert samples_of(load(path, size="1x40", channels=order)) == samples_of(signals)
    require_same_for_its_model(path, signals)
    with pytest.raises(BadInput, match="3 channels of 1x40"):
        load(path, size="1x40")


def test_a_model_of_rows_with_a_size_takes_the_same_windows_with_a_channel_axis(tmp_path):
    rows = load(saved(tmp_path, X=WINDOWS[..., 0], y=LABELS), size="1x40")
    require_same_for_its_model(saved(tmp_path, X=WINDOWS[..., :1], y=LABELS), rows)
    with pytest.raises(BadInput, match="no signals of 20 steps"):
        load(tmp_path / "d.npz", size="1x20")


def test_columns_in_many_units_are_only_a_table(tmp_path):
    x = WINDOWS[..., 0]
    assert len(load(saved(tmp_path, X=x, y=LABELS)).other_readings) == 1
    assert not load(saved(tmp_path, X=x * np.geomspace(1, 1e4, 40), y=LABELS)).other_readings


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(4, 30), st.integers(1, 40), st.lists(st.integers(220, 300), min_size=2, max_size=9))
def test_no_step_of_a_log_is_in_two_parts_and_no_window_has_two_classes(tmp_path_factory, window, hop, lengths):
    labels = np.repeat(np.arange(len(lengths)) % 2, lengths)
    path = saved(tmp_path_factory.mktemp("log"), X=np.arange(len(labels))[:, None], y=labels)
    unclipped = Numbers((0.0,), (1.0,), saturates=False, hop=hop)
    dataset = load_dataset(path, wanted=Wanted(Shape(1, window, 1), encoding=unclipped), any_units=True)
    parts = (dataset.train, dataset.validation, dataset.test)
    steps = [values_of(dataset, part)[..., 0] for part in parts]
    assert sum(len(np.unique(each)) for each in steps) == len(np.unique(np.concatenate(steps)))
    for part, each in zip(parts, steps, strict=True):
        assert (np.diff(each) == 1).all() and (labels[each] == part.targets[:, None]).all()
        assert set(part.targets) == {0, 1}


def write_log(path, pause_at=None):
    rng = np.random.default_rng(0)
    rows = [[*step, NAMES[run % 3]] for run in range(12) for step in motion(run % 3, 100, rng)]
    times = 0.02 * np.arange(len(rows)) + 60 * (np.arange(len(rows)) >= (pause_at or 0))
    return write_table(
        path, ["time", "x", "y", "z", "activity"], [[t, *row] for t, row in zip(times, rows, strict=True)]
    )


def test_a_csv_log_is_cut_into_windows_of_raw_samples_but_never_across_a_pause(tmp_path):
    dataset = load(write_log(tmp_path / "log.csv"), window=40, hop=20)
    assert (dataset.shape, dataset.read.samples, dataset.encoding.hop) == ((1, 40, 3), 48, 20)
    assert dataset.encoding.sample_bits == 16 and dataset.read.kept_together == ("the 12 recordings",)
    require_same_for_its_model(tmp_path / "log.csv", dataset)
    assert load(write_log(tmp_path / "log.csv", pause_at=50), window=40, hop=20).read.samples == 46
    with pytest.raises(BadInput, match=r"log.csv from row \d+ has 100 samples, and a window 101"):
        load(tmp_path / "log.csv", window=101)


def test_a_window_s_target_is_the_value_at_its_last_step(tmp_path):
    x = np.random.default_rng(0).integers(-99, 100, (900, 2))
    path = saved(tmp_path, X=x, y=x[:, 0] / 7)
    dataset = load_dataset(path, task=TaskChoice("regress"), layout=LayoutChoice(16))
    assert dataset.train.targets[:, 0] * 7 == pytest.approx(values_of(dataset, dataset.train)[:, -1, 0])


def write_motions(root, suffix, change=lambda number, values: values):
    """The first channel of a recording stays within ten of 20 times its number."""
    rng = np.random.default_rng(0)
    for number in range(18):
        values = motion(number % 3, 70 + 5 * number, rng)
        values[:, 0] = rng.integers(-9, 10, len(values)) + 20 * number
        values = change(number, values)
        path = root / NAMES[number % 3] / f"take{number}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == "npy":
            np.save(path, values.T if number % 2 else values)
        else:
            rows = [[step * 10, *row, number % 3] for step, row in enumerate(values)]
            write_table(path, ["time_ms", "ax", "ay", "az", "code"], rows)
    return root


def test_recordings_of_unequal_length_each_stay_in_one_part(tmp_path):
    tables = load(write_motions(tmp_path / "csv", "csv"), window=32, hop=8)
    assert samples_of(tables) == samples_of(load(write_motions(tmp_path / "npy", "npy"), window=32, hop=8))
    parts = (tables.train, tables.validation, tables.test)
    takes = [set(np.rint(values_of(tables, part)[:, 0, 0] / 20).tolist()) for part in parts]
    assert sum(map(len, takes)) == len(set.union(*takes)) == 18
    require_same_for_its_model(tmp_path / "csv", tables)
    with pytest.raises(BadInput, match=r"take0.csv has only 70 samples.*--window"):
        load(tmp_path / "csv")
    assert "take0.csv" in load(tmp_path / "csv", window=72).read.left_out[-1].what


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda values: values * 0 + 3, "is silent"),
        (lambda values: values / 9.81, "other units"),
        (lambda values: values * [1, 1, 1e-3], "other units"),
        (lambda values: values[:, :2], "2 channels"),
    ],
)
def test_a_faulty_recording_is_named(tmp_path, change, message):
    write_motions(tmp_path, "npy", lambda number, values: change(values) if number == 4 else values)
    with pytest.raises(BadInput, match=rf"take4.npy .*{message}"):
        load(tmp_path, window=32)


def test_a_group_column_joins_files(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(12):
        rows = [[*step, f"p{number // 2}", NAMES[run]] for run in range(2) for step in motion(run, 50, rng)]
        write_table(tmp_path / f"{number}.csv", ["ax", "ay", "az", "who", "label"], rows)
    dataset = load_dataset(tmp_path, columns=ColumnChoice(group="who"), layout=LayoutChoice(25, 25))
    assert dataset.read.kept_together == ("the 6 groups of column 4 (who)",)
    assert dataset.read.split == {"train": 32, "validation": 8, "test": 8}


@pytest.mark.parametrize(
    ("rate", "suffix", "subtype", "channels"),
    [
        (44_100, "wav", "PCM_24", 2),
        (22_050, "flac", "PCM_16", 1),
        (48_000, "WAV", "FLOAT", 6),
        (8000, "wav", "PCM_U8", 1),
    ],
)
def test_sound_at_any_rate_depth_and_channel_count_gives_the_same_samples(tmp_path, rate, suffix, subtype, channels):
    plain = load(write_chirps(tmp_path / "plain"))
    other = write_chirps(tmp_path / "other", 30, rate, suffix, subtype, channels)
    again = load_dataset(other, wanted=model_of(plain))
    assert plain.shape == again.shape == (1, 12, 20) and again.tests_on_all
    found, expected = (
        read_recording(other / f"rising/00.{suffix}", 8000),
        soundfile.read(tmp_path / "plain/rising/00.wav", dtype="int16")[0],
    )
    assert abs(found.astype(int) - expected).max() <= (257 if subtype == "PCM_U8" else 3)
    assert load(other).encoding.front_end.sample_rate == min(rate, 16_000)


def test_a_clip_is_centred_and_its_features_are_the_front_end_s(tmp_path):
    dataset = load(write_chirps(tmp_path))
    assert dataset.encoding.hop is None and "padded with silence" in dataset.read.windows
    energy = np.square(dataset.test_sound, dtype=float)
    assert energy @ np.linspace(0, 1, energy.shape[1]) / energy.sum(1) == pytest.approx(0.5, abs=0.01)
    for reading in (dataset, *(read() for read in dataset.other_readings)):
        assert reading.sha256 == dataset.sha256
        assert (reading.encoding.scaled(dataset.test_sound) == reading.test.inputs).all()
    require_same_for_its_model(tmp_path, dataset)
    assert load(tmp_path, window="200ms", hop=400).encoding.window == 1600
    with pytest.raises(BadInput, match=r"\d.wav has 3,\d+ samples, and a window 8,000"):
        load(tmp_path, window="1s")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:1500]), "shorter than its header"),
        (lambda path: path.write_bytes(b"RIFF, but no more"), "as sound"),
        (lambda path: soundfile.write(path, np.zeros(3000), 8000), "is silent"),
        (lambda path: soundfile.write(path, np.zeros(0), 8000), "holds no sound"),
        (lambda path: soundfile.write(path, np.arange(3000.0), 8000, "FLOAT"), "other units"),
        (lambda path: soundfile.write(path, np.full(3000, np.nan), 8000, "FLOAT"), "damaged"),
    ],
)
def test_a_faulty_sound_file_is_named(tmp_path, damage, message):
    damage(write_chirps(tmp_path) / "steady" / "04.wav")
    with pytest.raises(BadInput, match=rf"04.wav.*{message}"):
        load(tmp_path)


def test_a_cut_flac_file_is_named(tmp_path):
    path = write_chirps(tmp_path, rate=44_100, suffix="flac") / "steady" / "04.flac"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(BadInput, match=r"04\.flac"):
        load(tmp_path)


def test_size_resizes_files_and_arrays_alike_and_folds_rows(tmp_path):
    images, labels = striped_images(60)
    folder = load(write_images(tmp_path / "files", images, map(str, labels)), size="3x4")
    path = saved(tmp_path, X=images, y=labels)
    array = load(path, size="3x4")
    assert folder.shape == array.shape == (3, 4, 1) and isinstance(array.encoding, Pixels)

    def every(dataset):
        return {image.tobytes() for part in (dataset.train, dataset.validation, dataset.test) for image in part.inputs}

    assert every(folder) == every(array)
    require_same_for_its_model(path, array)
    whole = samples_of(load(path))
    assert samples_of(load(saved(tmp_path, X=images.reshape(60, 36), y=labels), size="6x6")) == whole


@pytest.mark.parametrize(
    "layout",
    [{"size": "big"}, {"size": "0x4"}, {"window": 0}, {"window": "1s"}, {"hop": "-1"}, {"size": "4x4", "hop": 2}],
)
def test_a_misspelt_layout_is_refused(tmp_path, layout):
    with pytest.raises(BadInput, match=f"--{next(iter(layout))}"):
        load(saved(tmp_path, X=WINDOWS, y=LABELS), **layout)
