"""Each finished training, kept in one SQLite file so that a stopped search loses only those under way."""

import io
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..core.errors import BadInput
from ..core.model import Model, model_from_bytes
from .genome import Genome

_APPLICATION_ID = int.from_bytes(b"EvoX")

Round = Literal["trial", "semi-final", "teacher", "final"]


@dataclass(frozen=True)
class Evaluation:
    """A result on validation data: in float, but for a finalist's accuracy. A failed training's loss is infinite."""

    round: Round
    number: int
    genome: Genome
    loss: float
    accuracy: float
    epochs: float
    epochs_per_second: float = field(default=0, compare=False)
    seconds: float = 0
    """Into the search, when it ended."""
    model: Model | None = field(default=None, repr=False)
    """A finalist's."""
    scores: NDArray[np.float16] | None = field(default=None, repr=False)
    """A teacher's, for the training split."""


class Journal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.evaluations: list[Evaluation] = []
        for facts, model, scores in connection.execute("SELECT * FROM evaluations ORDER BY rowid"):
            known = json.loads(facts)
            known |= {"genome": Genome.from_plain(known["genome"]), "model": model and model_from_bytes(model)}
            self.evaluations.append(Evaluation(**known, scores=scores and np.load(io.BytesIO(scores))))

    @staticmethod
    def in_memory() -> "Journal":
        return _prepared(sqlite3.connect(":memory:", isolation_level=None), Path())

    def add(self, evaluation: Evaluation) -> None:
        facts, scores = vars(evaluation) | {"genome": evaluation.genome.to_plain()}, io.BytesIO()
        if (array := facts.pop("scores")) is not None:
            np.save(scores, array)
        del facts["model"]
        row = json.dumps(facts), evaluation.model and evaluation.model.to_bytes(), scores.getvalue() or None
        self._connection.execute("INSERT INTO evaluations VALUES (?, ?, ?)", row)
        self.evaluations.append(evaluation)

    def as_at_start(self, name: str, value: int) -> int:
        """The value that was given when the search began."""
        self._connection.execute("INSERT OR IGNORE INTO beginnings VALUES (?, ?)", (name, value))
        return self._connection.execute("SELECT value FROM beginnings WHERE name = ?", [name]).fetchone()[0]

    def clear(self) -> None:
        """For a search that would only fail again."""
        self._connection.execute("DELETE FROM evaluations")
        self.evaluations.clear()

    def of(self, round: Round) -> dict[int, Evaluation]:
        return dict(sorted((each.number, each) for each in self.evaluations if each.round == round))


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """The file stays only if the block fails after something was added to it."""
    created, journal, finished = [folder for folder in path.parents if not folder.exists()], None, False
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
            yield (journal := _prepared(connection, path))
            finished = True
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise BadInput(
                f"another search is running in {path.parent}; wait for it, or choose another --out"
            ) from error
        if path.is_file() and not path.stat().st_size:
            path.unlink()
        raise BadInput(f"cannot use {path} ({error}); make room on the disk, or choose another --out") from error
    finally:
        if journal and (finished or not journal.evaluations):
            path.unlink()
        for folder in created:
            with suppress(OSError):  # it holds something
                folder.rmdir()


def _prepared(connection: sqlite3.Connection, path: Path) -> Journal:
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    connection.execute("BEGIN EXCLUSIVE")
    if not connection.execute("SELECT * FROM sqlite_schema").fetchone():
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute("CREATE TABLE evaluations (facts, model, scores)")
        connection.execute("CREATE TABLE beginnings (name PRIMARY KEY, value)")
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise BadInput(f"{path} exists and is not evo-export's; move it away or choose another --out")
    connection.execute("COMMIT")
    return Journal(connection)
