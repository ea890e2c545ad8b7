"""Each finished training, kept in one SQLite file so that a stopped search loses only those under way."""

import io
import json
import math
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..core.errors import BadInput
from ..core.model import Model, model_from_bytes
from ..core.tasks import METRICS, Figures
from .genome import Genome

_APPLICATION_ID = int.from_bytes(b"EvoX")
_JOURNAL_VERSION = 2  # releases up to 0.4 left SQLite's `user_version` at 0

Round = Literal["trial", "semi-final", "teacher", "final", "fold"]


@dataclass(frozen=True)
class Evaluation:
    """What one training achieved on the validation split. The defaults are those of a training that failed."""

    round: Round
    number: int
    """Its place in its round."""
    genome: Genome
    loss: float = math.inf
    """The task's validation loss, of the float network."""
    figures: dict[str, float] = field(default_factory=dict)
    """The metrics by their keys. A finalist's are of its integer network, and all others of the float one."""
    epochs: float = 0
    epochs_per_second: float = field(default=0, compare=False)
    seconds: float = 0
    """How long the search had run when this training ended."""
    model: Model | None = field(default=None, repr=False)
    """Only a finalist has a model."""
    scores: NDArray[np.floating] | None = field(default=None, repr=False)
    """A teacher's are for the training split. A finalist's or a fold's are for the samples that it was validated on."""
    figure: float | None = None
    """Where a finalist lies on the objective's axis."""
    cause: str = ""
    """Why a finalist that was trained has no model, if its integers lost too much."""

    @property
    def failed(self) -> bool:
        return not math.isfinite(self.loss)


def metric_values(figures: Figures) -> dict[str, float]:
    """The figures that nets can be compared by, without those of single classes or targets."""
    return {key: value for key, value in figures.items() if key in METRICS and isinstance(value, float)}


class Journal:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.evaluations = [_from_row(*row) for row in connection.execute("SELECT * FROM evaluations ORDER BY rowid")]

    @staticmethod
    def in_memory() -> Journal:
        connection = sqlite3.connect(":memory:", isolation_level=None)
        _create_tables(connection)
        return Journal(connection)

    def add(self, evaluation: Evaluation) -> None:
        self._connection.execute("INSERT INTO evaluations VALUES (?, ?, ?)", _to_row(evaluation))
        self.evaluations.append(evaluation)

    def of(self, round: Round) -> dict[int, Evaluation]:
        """One round's evaluations by their numbers, in that order."""
        return dict(sorted((each.number, each) for each in self.evaluations if each.round == round))

    def as_at_start(self, name: str, value: int) -> int:
        """Gives the first value that was ever passed under this name, so that a decision outlasts a stop."""
        self._connection.execute("INSERT OR IGNORE INTO beginnings VALUES (?, ?)", (name, value))
        return self._connection.execute("SELECT value FROM beginnings WHERE name = ?", [name]).fetchone()[0]

    def decided(self, name: str, decide: Callable[[], int]) -> int:
        """Like `as_at_start`, for a decision that takes too long to make again."""
        kept = self._connection.execute("SELECT value FROM beginnings WHERE name = ?", [name]).fetchone()
        return kept[0] if kept else self.as_at_start(name, decide())

    def clear(self) -> None:
        """Forgets a search that would only fail again if it carried on."""
        self._connection.execute("DELETE FROM evaluations")
        self.evaluations.clear()


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """The file stays only if the block fails after something was added to it."""
    new_folders = [folder for folder in path.parents if not folder.exists()]
    journal = None
    is_finished = False
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=0, isolation_level=None)) as connection:
            _claim(connection, path)
            journal = Journal(connection)
            yield journal
            is_finished = True
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise BadInput(
                f"another search is running in {path.parent}; wait for it, or choose another --out"
            ) from error
        if path.is_file() and not path.stat().st_size:
            path.unlink()
        raise BadInput(f"cannot use {path} ({error}); make room on the disk, or choose another --out") from error
    finally:
        if journal and (is_finished or not journal.evaluations):
            path.unlink()
        for folder in new_folders:
            with suppress(OSError):  # it holds something
                folder.rmdir()


def _claim(connection: sqlite3.Connection, path: Path) -> None:
    """Locks the file until the connection closes, and checks that it is new or a journal of this release."""
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    connection.execute("BEGIN EXCLUSIVE")
    if not connection.execute("SELECT * FROM sqlite_schema").fetchone():
        _create_tables(connection)
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise BadInput(f"{path} exists and is not evo-export's; move it away or choose another --out")
    if connection.execute("PRAGMA user_version").fetchone()[0] != _JOURNAL_VERSION:
        # Its nets may have been validated on another split and by another metric, so ours cannot be ranked with them.
        raise BadInput(
            f"{path.parent} holds a search that another release of evo-export began; finish it with that release, "
            f"choose another --out, or delete {path.name} to start again"
        )
    connection.execute("COMMIT")


def _create_tables(connection: sqlite3.Connection) -> None:
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {_JOURNAL_VERSION}")
    connection.execute("CREATE TABLE evaluations (facts, model, scores)")
    connection.execute("CREATE TABLE beginnings (name PRIMARY KEY, value)")


def _to_row(evaluation: Evaluation) -> tuple[str, bytes | None, bytes | None]:
    facts = vars(evaluation) | {"genome": evaluation.genome.to_plain()}
    del facts["model"], facts["scores"]
    scores = io.BytesIO()
    if evaluation.scores is not None:
        np.save(scores, evaluation.scores)
    model = evaluation.model.to_bytes() if evaluation.model else None
    return json.dumps(facts), model, scores.getvalue() or None


def _from_row(facts: str, model: bytes | None, scores: bytes | None) -> Evaluation:
    fields = json.loads(facts)
    fields["genome"] = Genome.from_plain(fields["genome"])
    return Evaluation(
        **fields,
        model=model_from_bytes(model) if model else None,
        scores=np.load(io.BytesIO(scores)) if scores else None,
    )
