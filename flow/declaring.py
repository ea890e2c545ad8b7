"""How an option is declared: as a field of a frozen dataclass, annotated with an `Option`.

The field's name and default serve both Python and the command line. Nothing here loads NumPy.
"""

import math
from collections.abc import Iterator
from dataclasses import Field, dataclass, fields
from inspect import get_annotations
from typing import Any

from ..core.errors import BadInput
from ..core.system.progress import Progress, silent


@dataclass(frozen=True)
class Option:
    metavar: str
    """What stands for the value in the help. It is empty for a switch."""
    help: str
    choices: tuple[str, ...] = ()
    """If there are any, the value must be one of them, in upper or lower case."""
    lowest: float | None = None
    """If this is given, the value must be a finite number from it to `highest`."""
    highest: float = math.inf
    repeatable: bool = False
    is_argument: bool = False
    """Whether the command line takes the values by themselves, without the option's name."""

    def checked(self, name: str, value: Any) -> Any:
        if self.choices:
            if str(value).lower() not in self.choices:
                raise BadInput(f"no {flag(name)} {value!r}; choose one of {', '.join(self.choices)}")
            return value.lower()
        if self.lowest is not None and not (self.lowest <= value <= self.highest and value < math.inf):
            allowed = f"at least {self.lowest}" if self.highest == math.inf else f"from {self.lowest} to {self.highest}"
            raise BadInput(f"{flag(name)} must be {allowed}")
        return value


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a command takes. A subclass's docstring is its command's help."""

    progress: Progress = silent

    def __post_init__(self) -> None:
        for field, option in self.declared():
            if (value := getattr(self, field.name)) is not None:
                object.__setattr__(self, field.name, option.checked(field.name, value))

    @classmethod
    def declared(cls) -> Iterator[tuple[Field[Any], Option]]:
        """The fields that the command line has too: first the command's own, then those of each group that it has."""
        names = [name for group in cls.__mro__ for name in get_annotations(group)]
        for field in sorted(fields(cls), key=lambda field: names.index(field.name)):
            for option in getattr(field.type, "__metadata__", ()):
                yield field, option

    def named(self, *names: str) -> dict[str, Any]:
        """Those of these options that the user gave, for options whose default is None."""
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def refuse(self, *names: str, because: str) -> None:
        """`because` follows the name of the first of these options that the user gave."""
        for name in self.named(*names):
            raise BadInput(f"{flag(name)} {because}; leave it out")


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
