"""Datasets by name or by path."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..core.errors import BadInput
from ..core.system.files import cache_folder
from ..core.system.progress import Progress, silent
from .arrays import Wanted
from .building import build_dataset
from .choice import DataChoice
from .dataset import Dataset
from .formats import read_source
from .labels import TaskChoice
from .layout import LayoutChoice, arranged
from .source import Source
from .splits import TEST_SHARE, split_by_class
from .tables import ColumnChoice


@dataclass(frozen=True)
class Published:
    url: str
    checksums: dict[str, str]
    names: tuple[str, ...] = ()
    installed: Path | None = None
    """Where a system package puts the same files."""
    archived: str = ""
    """Where the files lie inside the download, if that is an archive."""
    columns: ColumnChoice | None = None


PUBLISHED = {
    "mnist": Published(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "fashion-mnist": Published(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
        },
        ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
        installed=Path("/usr/share/datasets/fashion-mnist"),
    ),
    "cifar10": Published(
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "sha256:c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
        archived="cifar-10-batches-bin",
    ),
    "leaf": Published(
        "https://archive.ics.uci.edu/static/public/288/",
        {"leaf.zip": "sha256:9d951760ac7609f5e824b2d996d8f1ab09d06febb67653a2abb84065ee379522"},
        archived="leaf.csv",
        columns=ColumnChoice(label=1, ignored=[2]),
    ),
}


def load_dataset(
    data: str | Path,
    *,
    split_seed: int = 0,
    columns: ColumnChoice | None = None,
    task: TaskChoice | None = None,
    label_level: int | None = None,
    any_units: bool = False,
    layout: LayoutChoice | None = None,
    wanted: Wanted | None = None,
    progress: Progress = silent,
) -> Dataset:
    """A string that is a known name means that dataset; anything else is a path."""
    progress("Reading the data")
    layout = layout or LayoutChoice()
    wanted = layout.for_model(wanted)
    choice = DataChoice(columns or ColumnChoice(), task or TaskChoice(), label_level, any_units, layout)
    choice = choice.for_model(wanted)
    name = data.lower() if isinstance(data, str) else None
    if name == "digits":
        source = _digits()
    elif name in PUBLISHED:
        published = PUBLISHED[name]
        own_choice = replace(choice, columns=published.columns or choice.columns)
        source = read_source(_fetch(name, progress), own_choice, wanted, progress)
        source = replace(source, class_names=published.names or source.class_names, is_benchmark=True)
    elif data and Path(data).exists():
        name = Path(data).absolute().stem
        source = read_source(Path(data), choice, wanted, progress)
    else:
        raise BadInput(f"no dataset {str(data)!r}; give digits, {', '.join(PUBLISHED)}, or a path that exists")
    if task and task.normal is not None and source.y_train is None:
        raise BadInput(f"--normal names a class, and {name} was read without labels; for a table, add --label-column")
    if layout.window is not None and source.is_benchmark:
        raise BadInput(f"--window is for recordings, which {name} does not hold; leave it out")
    dataset = build_dataset(name, arranged(source, layout, wanted), split_seed, wanted, choice)
    if source.is_divided and dataset.tests_on_all and wanted and wanted.only_tests:
        # Nothing is split after all, and the windows that span two stretches must be tested too.
        source = read_source(Path(data), replace(choice, divides=False), wanted, progress)
        dataset = build_dataset(name, source, split_seed, wanted, choice)
    for line in dataset.read.lines() if dataset.read else ():
        progress(line)
    return dataset


def _digits() -> Source:
    from sklearn.datasets import load_digits

    rows, labels = map(np.asarray, load_digits(return_X_y=True))
    images = np.rint(rows.reshape(-1, 8, 8) * (255 / 16)).astype(np.uint8)
    train, test = split_by_class(labels, TEST_SHARE, seed=0)
    return Source(images[train], labels[train], images[test], labels[test], label_title="the digit", is_benchmark=True)


def _fetch(name: str, progress: Progress) -> Path:
    published = PUBLISHED[name]
    if published.installed and all((published.installed / file).is_file() for file in published.checksums):
        return published.installed
    import pooch

    folder = cache_folder("data", name)
    for index, (file, checksum) in enumerate(published.checksums.items()):
        progress(f"Fetching {name}", index / len(published.checksums))
        try:
            fetched = pooch.retrieve(published.url + file, checksum, file, folder)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if isinstance(error, ValueError) else error.strerror or type(error).__name__
            raise BadInput(
                f"cannot download {published.url}{file} ({cause}); try again, or pass a folder with the files as --data"
            ) from error
        # The folder appears whole or not at all, so that a stop in mid-way leaves no cut file to be read.
        if published.archived and not (folder / "contents").exists():
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                shutil.unpack_archive(fetched, Path(scratch, "contents"))
                Path(scratch, "contents").rename(folder / "contents")
    return folder / "contents" / published.archived if published.archived else folder
