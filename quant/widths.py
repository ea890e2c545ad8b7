"""Weight widths, written as in the thesis: C8F4 is 8 bits in convolutions and 4 in dense layers."""

import re
from dataclasses import dataclass

from ..core.errors import BadInput
from ..core.graph import Conv, Weighted


@dataclass(frozen=True)
class Widths:
    conv: int = 8
    dense: int = 4

    @classmethod
    def parse(cls, text: str) -> "Widths":
        match = re.fullmatch(r"C([2-8])F([2-8])", text.strip().upper())
        if not match:
            raise BadInput(f"cannot use --bits {text!r}; write CxFy with x and y from 2 to 8, such as C8F4")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"C{self.conv}F{self.dense}"

    def of(self, layer: Weighted) -> int:
        return self.conv if isinstance(layer, Conv) else self.dense


C8F4 = Widths()
