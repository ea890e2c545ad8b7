import functools
import gzip
import hashlib
import http.server
import lzma
import tarfile
import threading
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from data_files import samples_of
from evo_export.core import BadInput, Classify, Pixels, Shape
from evo_export.data import Wanted, catalogue, load_dataset, read_image
from PIL import Image

RNG = np.random.default_rng(0)
X, Y = RNG.integers(0, 256, (60, 6, 5, 3), np.uint8), np.repeat([0, 1, 2], 20)


def load_npz(tmp_path, x=X, y=Y, **more):
    np.savez(tmp_path / "d.npz", **{"x_train": x, "y_train": y, "x_test": x[::7], "y_test": y[::7]} | more)
    return load_dataset(tmp_path / "d.npz")


def write_idx(folder, name=lambda stem: stem, pack=bytes):
    for part in ("train", "t10k"):
        for kind, array in (("images-idx3", X[..., 0]), ("labels-idx1", Y.astype(np.uint8))):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / name(f"{part}-{kind}-ubyte")).write_bytes(pack(header + array.tobytes()))


def write_cifar(folder, ending="", pack=bytes):
    records = np.column_stack([Y, RNG.integers(0, 256, (60, 3072))]).astype(np.uint8)
    for name in ("data_batch_1", "test_batch"):
        (folder / f"{name}.bin{ending}").write_bytes(pack(records.tobytes()))
    return records


def test_a_file_sorted_by_class_is_split_evenly_and_without_overlap(tmp_path):
    dataset = load_npz(tmp_path)
    assert np.bincount(dataset.validation.targets).tolist() == [3, 3, 3]
    assert len({image.tobytes() for part in (dataset.train, dataset.validation) for image in part.inputs}) == 60
    assert len(set(dataset.train.targets[:10])) > 1


@pytest.mark.parametrize(
    "saved",
    [
        {"x": X / 255},
        {"x": X.astype(np.float32)},
        {"x": X.astype(int)},
        {"x": X.transpose(0, 3, 1, 2)},
        {"y": Y[:, None]},
        {"y": np.eye(3)[Y]},
        {"y": Y * 1.0},
    ],
)
def test_arrays_as_people_save_them_give_the_same_dataset(tmp_path, saved):
    assert samples_of(load_npz(tmp_path, **saved)) == samples_of(load_npz(tmp_path))


@pytest.mark.parametrize("names", [(3, 10, 200), ("ant", "bee", "wasp")])
def test_labels_may_be_text_or_have_gaps(tmp_path, names):
    dataset = load_npz(tmp_path, y=np.array(names)[Y])
    assert dataset.task.classes == tuple(map(str, names))
    assert (dataset.test.targets == Y[::7]).all()


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"x": X * np.nan}, "not finite"),
        ({"x": X[..., None]}, "N x H x W"),
        ({"x": X.astype(object)}, "plain arrays"),
        ({"y_train": Y[1:]}, "one label for each"),
        ({"y": Y * 0}, "1 different label,"),
        ({"y": Y / 3}, "--task regress or --task classify"),
        ({"y_test": Y[::7] + 1}, "label 3, which y_train lacks"),
        ({"x_test": X[::7, 1:]}, "one size"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(tmp_path, saved, message):
    with pytest.raises(BadInput, match=message):
        load_npz(tmp_path, **saved)


def test_floats_on_any_scale_get_an_input_map_that_a_pixel_model_refuses(tmp_path):
    dataset = load_npz(tmp_path, x=X / 10 - 9)
    assert dataset.encoding.decode(dataset.encoding.rounded(dataset.test.inputs)) == pytest.approx(
        X[::7] / 10 - 9, abs=0.11
    )
    with pytest.raises(BadInput, match="values from -9"):
        load_dataset(tmp_path / "d.npz", wanted=Wanted(dataset.shape, encoding=Pixels()))


@pytest.mark.parametrize("parts", [[""], ["train", "test"], ["Training", "seg_test"]])
def test_a_folder_for_each_class_with_images_of_any_size_and_mode(tmp_path, parts):
    for index, (pixels, label) in enumerate(zip(X, Y, strict=True)):
        (folder := tmp_path / parts[index % len(parts)] / ("2", "10", "33")[label]).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(pixels).resize((5, 6) if index % 5 else (20, 9)).convert("RGB" if index % 3 else "L")
        image.save(folder / f"{index}.{'PNG' if index % 2 else 'jpg'}")
        (folder / "Thumbs.db").touch()
    dataset = load_dataset(tmp_path)
    assert dataset.task.classes == ("2", "10", "33") and dataset.shape == (6, 5, 3)
    assert len(dataset.test.targets) == (12 if len(parts) == 1 else 30)


def test_labels_are_matched_to_a_models_classes_by_name(tmp_path):
    dataset = load_npz(tmp_path, y=np.array(["b", "c", "d"])[Y])
    assert (dataset.for_model(Classify(("a", "b", "c", "d")), None).test.targets == Y[::7] + 1).all()
    with pytest.raises(BadInput, match="class 'd'"):
        dataset.for_model(Classify(("b", "c")), None)


@pytest.mark.parametrize(
    ("name", "pack"),
    [(str, bytes), (lambda s: s + ".gz", gzip.compress), (lambda s: s.replace("-idx", ".idx").upper(), bytes)],
)
def test_idx_folders(tmp_path, name, pack):
    write_idx(tmp_path, name, pack)
    assert (load_dataset(tmp_path).test.inputs == X[..., :1]).all()


def test_a_cut_idx_file_is_refused(tmp_path):
    write_idx(tmp_path, pack=lambda content: content[:-1])
    with pytest.raises(BadInput, match="not as long"):
        load_dataset(tmp_path)


def test_cifar_planes_become_channels(tmp_path):
    records = write_cifar(tmp_path, ".xz", lzma.compress)
    dataset = load_dataset(tmp_path)
    assert dataset.test.inputs[5, 1, 2].tolist() == records[5, 1 + 34 :: 1024].tolist()
    assert dataset.task.classes == ("airplane", "automobile", "bird")


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves `tmp_path` on loopback in place of a dataset's publisher."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(name):
        files = catalogue.PUBLISHED[name].checksums
        sums = {file: hashlib.sha256((tmp_path / file).read_bytes()).hexdigest() for file in files}
        local = replace(catalogue.PUBLISHED[name], url=f"http://127.0.0.1:{server.server_port}/", checksums=sums)
        monkeypatch.setitem(catalogue.PUBLISHED, name, local)

    yield publish
    server.shutdown()
    server.server_close()


def test_a_download_is_checked_and_made_once(tmp_path, publish):
    write_idx(tmp_path, lambda stem: stem + ".gz", gzip.compress)
    publish("mnist")
    served = tmp_path / "t10k-labels-idx1-ubyte.gz"
    good = served.read_bytes()
    served.write_bytes(good[:-1])
    with pytest.raises(BadInput, match="checksum is wrong"):
        load_dataset("mnist")
    served.unlink()
    with pytest.raises(BadInput, match="cannot download"):
        load_dataset("mnist")
    served.write_bytes(good)
    first = load_dataset("mnist")
    served.unlink()
    assert load_dataset("MNIST").sha256 == first.sha256


def test_an_archive_is_unpacked(tmp_path, publish):
    (folder := tmp_path / "cifar-10-batches-bin").mkdir()
    write_cifar(folder)
    with tarfile.open(tmp_path / "cifar-10-binary.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    publish("cifar10")
    assert load_dataset("cifar10").sha256 == load_dataset(folder).sha256


def test_leaf_comes_out_of_its_zip_without_the_specimen_number(tmp_path, publish):
    with zipfile.ZipFile(tmp_path / "leaf.zip", "w") as archive:
        archive.writestr("leaf.csv", "".join(f"{1 + 21 * label},{n % 20},0.{n},1.5\n" for n, label in enumerate(Y)))
    publish("leaf")
    dataset = load_dataset("leaf")
    assert dataset.task.classes == ("1", "22", "43") and dataset.shape == (1, 1, 2)


def test_image_files_of_any_mode_give_the_same_pixels(tmp_path):
    grey = Image.fromarray(X[0, ..., 0])
    deep = Image.fromarray(X[0, ..., 0].astype(np.uint16) * 257)
    for image in (grey, deep, grey.convert("RGBA"), grey.convert("P")):
        image.save(tmp_path / "a.png")
        assert (read_image(tmp_path / "a.png", Shape(6, 5, 1)) == X[0, ..., :1]).all(), image.mode
    Image.new("LA", (5, 6)).save(tmp_path / "a.png")
    with pytest.raises(BadInput, match="transparent"):
        read_image(tmp_path / "a.png", Shape(6, 5, 1))


@pytest.mark.parametrize("names", [("X", "y"), ("images", "labels"), ("train_images", "train_labels")])
def test_arrays_may_have_their_other_usual_names(tmp_path, names):
    np.savez(tmp_path / "d.npz", **dict(zip(names, (X, Y), strict=True)), notes=np.arange(3))
    read = load_dataset(tmp_path / "d.npz").read
    assert (read.label, read.classes, read.shape) == (names[1], {"0": 20, "1": 20, "2": 20}, (6, 5, 3))
    assert [each.what for each in read.left_out] == ["notes"]


def test_an_array_that_could_be_the_labels_is_not_passed_over(tmp_path):
    np.savez(tmp_path / "d.npz", X=X, answers=Y)
    with pytest.raises(BadInput, match="lacks y_train"):
        load_dataset(tmp_path / "d.npz", wanted=Wanted(None))


def test_the_users_own_validation_part_is_the_validation_part(tmp_path):
    dataset = load_npz(tmp_path, x_val=255 - X[::6], y_val=Y[::6])
    assert len(dataset.train.targets) == 60
    assert {image.tobytes() for image in dataset.validation.inputs} == {image.tobytes() for image in 255 - X[::6]}
