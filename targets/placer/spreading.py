"""Global placement by electrostatics, as in ePlace (Lu et al., 2015).

Wires pull units together, and units repel each other as charges do: LUTs in one field and flip-flops in another.
The charge starts weak and grows, so the design unfolds along its loosest connections first.
"""

import sys

import numpy as np
from numba import njit
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.fft import dctn, idctn
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from .chip import TILE_CELLS, Chip
from .netlist import EMPTY, Netlist, Positions
from .timing import Edges, Wires

Points = NDArray[np.float64]

_STEPS = 700
_STEPS_BETWEEN_UPDATES = 10
_TIMED_FROM = 0.4  # Before this share of the steps, wires are too short to tell which paths will be late.
_REPULSION = 2e-3, 30  # at the first step and the last, as are the next two
_SMOOTHING_TILES = 8, 1
_PULL_TO_SITES = 0.05, 1
_MOMENTUM = 0.93
_STEP_SIZE = 0.6
_LONGEST_STEP_TILES = 3
_USUAL_DENSITY = 0.72  # Denser logic has shorter wires, but leaves the router too few.
_SPARE_DENSITY = 0.05


def spread(netlist: Netlist, wires: Wires, chip: Chip, rng: Generator) -> Positions:
    """Hard blocks end on their sites. Units of logic may still overlap."""
    units = netlist.units
    count = len(units.length)
    size = np.array(chip.has_logic.shape)
    owners = np.repeat(np.arange(count), units.length)
    areas = [np.bincount(owners, half != EMPTY, count) / TILE_CELLS for half in units.members.T]
    fields = [_Field(area, chip, rng) for area in areas]
    to_middle = np.c_[(units.length - 1).clip(min=0) // TILE_CELLS / 2, np.zeros(count)]

    points = size / 2 + rng.normal(0, 1, (count, 2))
    velocity = np.zeros_like(points)
    schedule = (np.geomspace(*ends, _STEPS) for ends in (_REPULSION, _SMOOTHING_TILES, _PULL_TO_SITES))
    edges = wires.edges()
    sites = {}
    for step, (repulsion, smoothing, pull) in enumerate(zip(*schedule, strict=True)):
        force, stiffness = _pull_of_wires(points, edges, smoothing)
        for field in fields:
            force += repulsion * field.push(points + to_middle)
            stiffness += repulsion * field.area
        move = force / stiffness[:, None]
        if step % _STEPS_BETWEEN_UPDATES == 0:
            sites = {
                kind: _nearest_sites(points[each] + move[each], chip, kind) for kind, each in netlist.blocks.items()
            }
            if step >= _TIMED_FROM * _STEPS:
                wires.reweigh(points)
                edges = wires.edges()
        _advance(points, velocity, move, size)
        for kind, blocks in netlist.blocks.items():
            points[blocks] += pull * (sites[kind] - points[blocks])
        for unit, place in netlist.fixed.items():
            points[unit] = place
    return np.c_[np.rint(points), np.zeros(count)].astype(np.int32)


class _Field:
    """One half of the logic cells. Fillers, which have charge and no wires, take up the room that is not needed."""

    def __init__(self, area: NDArray[np.float64], chip: Chip, rng: Generator) -> None:
        self.area = area
        tiles = chip.has_logic.sum()
        density = max(_USUAL_DENSITY, area.sum() / tiles + _SPARE_DENSITY)
        self._room = np.where(chip.has_logic, density, 0).astype(np.float64)
        self._size = np.array(chip.has_logic.shape)
        self._fillers = rng.random((int(self._room.sum() - area.sum()), 2)) * (self._size - 1)
        self._velocity = np.zeros_like(self._fillers)
        across, down = (np.pi * np.arange(side) / side for side in self._size)
        self._laplacian = across[:, None] ** 2 + down**2
        self._laplacian[0, 0] = np.inf

    def push(self, points: Points) -> Points:
        """The force on each unit. The fillers take a step too."""
        ones = np.ones(len(self._fillers))
        charge = -self._room
        _deposit(charge, points, self.area)
        _deposit(charge, self._fillers, ones)
        potential = idctn(np.asarray(dctn(charge)) / self._laplacian)
        field = -np.stack(np.gradient(potential), axis=-1)
        _advance(self._fillers, self._velocity, _sample(field, self._fillers, ones), self._size)
        return _sample(field, points, self.area)


def _nearest_sites(wanted: Points, chip: Chip, kind: str) -> Points:
    sites = np.array(list(chip.sites[kind]), float)
    if len(wanted) > len(sites):
        sys.exit(f"Unable to place {len(wanted)} of {kind} on the {len(sites)} that the chip has")
    return sites[linear_sum_assignment(cdist(wanted, sites, "sqeuclidean"))[1]]


@njit(cache=True)
def _advance(points: Points, velocity: Points, move: Points, size: NDArray[np.int64]) -> None:
    """A step with Nesterov's momentum, which stays on the chip."""
    for point in range(len(points)):
        for axis in range(2):
            step = min(max(_STEP_SIZE * move[point, axis], -_LONGEST_STEP_TILES), _LONGEST_STEP_TILES)
            velocity[point, axis] = _MOMENTUM * velocity[point, axis] + step
            moved = points[point, axis] + _MOMENTUM * velocity[point, axis] + step
            points[point, axis] = min(max(moved, 0), size[axis] - 1)
            if points[point, axis] != moved:
                velocity[point, axis] = 0


@njit(cache=True, fastmath=True)
def _pull_of_wires(points: Points, edges: Edges, smoothing: float) -> tuple[Points, NDArray[np.float64]]:
    """The force on each unit, and how quickly that changes as the unit moves. An edge costs its smoothed length."""
    force = np.zeros_like(points)
    stiffness = np.full(len(points), 1e-6)
    for unit in range(len(points)):
        for edge in range(edges.start[unit], edges.start[unit + 1]):
            across = points[edges.other[edge], 0] + edges.east[edge] - points[unit, 0]
            down = points[edges.other[edge], 1] - points[unit, 1]
            spring = edges.weight[edge] / np.sqrt(across**2 + down**2 + smoothing**2)
            force[unit, 0] += spring * across
            force[unit, 1] += spring * down
            stiffness[unit] += spring
    return force, stiffness


@njit(cache=True)
def _corner(points: Points, point: int, axis: int, size: int) -> tuple[int, float]:
    """The lower of the two tiles that a point lies between, and how far it is towards the upper."""
    lower = min(int(points[point, axis]), size - 2)
    return lower, min(points[point, axis] - lower, 1)


@njit(cache=True)
def _deposit(charge: NDArray[np.float64], points: Points, amounts: NDArray[np.float64]) -> None:
    for point in range(len(points)):
        x, right = _corner(points, point, 0, charge.shape[0])
        y, below = _corner(points, point, 1, charge.shape[1])
        for column, share in ((x, 1 - right), (x + 1, right)):
            charge[column, y] += amounts[point] * share * (1 - below)
            charge[column, y + 1] += amounts[point] * share * below


@njit(cache=True)
def _sample(field: NDArray[np.float64], points: Points, amounts: NDArray[np.float64]) -> Points:
    force = np.zeros_like(points)
    for point in range(len(points)):
        x, right = _corner(points, point, 0, field.shape[0])
        y, below = _corner(points, point, 1, field.shape[1])
        for column, share in ((x, 1 - right), (x + 1, right)):
            for axis in range(2):
                blend = (1 - below) * field[column, y, axis] + below * field[column, y + 1, axis]
                force[point, axis] += amounts[point] * share * blend
    return force
