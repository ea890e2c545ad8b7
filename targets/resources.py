"""The kinds of cell that a chip has and a design uses up."""

from dataclasses import dataclass

RESOURCE_NAMES = {"luts": "LUTs", "dsps": "DSPs", "brams": "block RAMs", "sprams": "SPRAMs"}


@dataclass(frozen=True)
class Resources:
    luts: int = 0
    dsps: int = 0
    brams: int = 0
    sprams: int = 0
    """Large single-port RAMs, such as the iCE40 UltraPlus's, which a bitstream cannot fill."""

    def __add__(self, other: Resources) -> Resources:
        return Resources(
            self.luts + other.luts, self.dsps + other.dsps, self.brams + other.brams, self.sprams + other.sprams
        )

    def __mul__(self, count: int) -> Resources:
        return Resources(self.luts * count, self.dsps * count, self.brams * count, self.sprams * count)

    def shares_of(self, room: Resources) -> dict[str, float]:
        """The share of its room that each resource takes. Using one of which there is none gives a share above 1."""
        return {name: count / max(getattr(room, name), 0.5) for name, count in vars(self).items()}
