import numpy as np
import pytest
from data_files import samples_of, striped_images, write_images
from evo_export.core import BadInput, Classify, Pixels, Shape
from evo_export.data import Wanted, load_dataset

IMAGES, LABELS = striped_images(60)
NAMES = np.array(["car", "ship", "train"])[LABELS]


def tree(tmp_path, *patterns):
    """Each image goes into the next of the patterns, with its class in place of the braces."""
    folders = [patterns[number // 3 % len(patterns)].format(name) for number, name in enumerate(NAMES)]
    return write_images(tmp_path, IMAGES, folders)


@pytest.mark.parametrize(
    ("patterns", "test"),
    [
        (["{}"], 12),
        (["unpacked/pictures/{}"], 12),
        (["{}/images"], 12),
        (["trainset/{}", "testset/{}"], 30),
        (["data/TrainData/{}", "data/validation/{}"], 30),
        (["seg_train/seg_train/{}", "seg_test/seg_test/{}"], 30),
        (["{}/training", "{}/testing"], 30),
        (["train/{}", "train/{}", "val/{}", "test/{}"], 15),
        (["train/{}", "train/{}", "val/{}", "test"], 15),
        (["train/{}", "train/{}", "val/{}", "test/unknown"], 15),
        (["train/{}", "train/{}", "val/{}", "holdout/{}"], 15),
        (["{}", "Unlabeled"], 6),
    ],
)
def test_the_classes_are_found_at_their_level(tmp_path, patterns, test):
    dataset = load_dataset(tree(tmp_path, *patterns))
    assert dataset.task.classes == ("car", "ship", "train") and len(dataset.test.targets) == test
    assert (dataset.test.inputs.reshape(test, 3, -1).sum(axis=2).argmax(axis=1) == dataset.test.targets).all()


def test_images_and_their_masks_are_no_classes(tmp_path):
    with pytest.raises(BadInput, match="images and masks"):
        load_dataset(tree(tmp_path, "images", "masks"))


def test_two_levels_that_could_be_the_classes_are_refused_until_one_is_named(tmp_path):
    root = tree(tmp_path, "monday/{}", "friday/{}")
    with pytest.raises(BadInput, match="--label-level 2"):
        load_dataset(root)
    assert load_dataset(root, label_level=2).task.classes == ("car", "ship", "train")
    wanted = Wanted(Shape(6, 6, 1), encoding=Pixels(), task=Classify(("car", "ship", "train")))
    assert load_dataset(root, wanted=wanted).read.classes == {"car": 20, "ship": 20, "train": 20}
    assert load_dataset(root, label_level=1).task.classes == ("friday", "monday")


def test_the_frames_in_a_folder_of_their_own_stay_on_one_side(tmp_path):
    root = tree(tmp_path, *(f"{{0}}/{{0}}-video{number}" for number in range(5)))
    assert load_dataset(root).read.kept_together == ("the 15 groups of the folders inside a class",)


def test_what_is_not_read_is_listed(tmp_path):
    write_images(tree(tmp_path, "{}"), IMAGES[:1], ["."])
    (tmp_path / "car" / "notes.txt").touch()
    assert [each.what for each in load_dataset(tmp_path).read.left_out] == [
        "1 file, such as car/notes.txt",
        "1 file, such as 0.png",
    ]
    (tmp_path / "car" / "photo.heic").touch()
    with pytest.raises(BadInput, match=r"photo\.heic; convert"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("suffix", "kind"), [("jfif", "JPEG"), ("tga", None), ("pnm", None), ("pcx", None), ("", "PNG")]
)
def test_every_format_that_pillow_reads_counts(tmp_path, suffix, kind):
    write_images(tmp_path, IMAGES[:40], NAMES[:40])
    write_images(tmp_path, IMAGES[40:], ["van"] * 20, suffix, kind)
    assert load_dataset(tmp_path).read.classes["van"] == 20


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_16_bit_images_keep_their_values(tmp_path, suffix):
    bytes_ = load_dataset(write_images(tmp_path / "8", IMAGES, NAMES))
    small = write_images(tmp_path / "small", IMAGES.astype(np.uint16), NAMES, suffix)
    for wanted in (None, Wanted(bytes_.shape, encoding=bytes_.encoding, sha256=None)):
        assert np.array_equal(load_dataset(small, wanted=wanted).test.inputs, bytes_.test.inputs)
    thermal = load_dataset(write_images(tmp_path / "warm", IMAGES.astype(np.uint16) + 29_000, NAMES, suffix))
    values = thermal.encoding.decode(thermal.encoding.rounded(thermal.test.inputs))
    assert values - 29_000 == pytest.approx(bytes_.test.inputs, abs=1)
    with pytest.raises(BadInput, match="8-bit"):
        load_dataset(tmp_path / "8", wanted=Wanted(thermal.shape, encoding=thermal.encoding))


@pytest.mark.parametrize("images", [IMAGES.astype("u2"), IMAGES.astype("u2") * 16, IMAGES / np.float32(255)])
def test_a_model_knows_the_deep_images_that_it_was_made_with(tmp_path, images):
    made = load_dataset(write_images(tmp_path, images, NAMES, "tif"))
    wanted = Wanted(made.shape, encoding=made.encoding, task=made.task, sha256=made.sha256)
    assert samples_of(load_dataset(tmp_path, wanted=wanted)) == samples_of(made)


def test_a_single_class_folder_is_a_label_and_a_flat_folder_has_none(tmp_path):
    wanted = Wanted(Shape(6, 6, 1), encoding=Pixels())
    root = write_images(tmp_path, IMAGES[:9], ["ship"] * 9)
    assert samples_of(load_dataset(root, wanted=wanted))[0] == ("ship",)
    assert not load_dataset(root / "ship", wanted=wanted).labelled
