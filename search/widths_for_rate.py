"""Lets a rate pick a network's widths: the most accurate that meet a number, or the fastest within a loss."""

import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..core.costs import costs, weight_count
from ..core.errors import DoesNotFit
from ..core.model import Model
from ..core.network import Integers, Network
from ..core.system.progress import DETAIL
from ..quant import Method, Quantisation, Widths
from ..quant.losses import Loss
from ..quant.models import DEFAULT_MAX_LOSS, Attempt, Quantiser
from ..quant.narrowing import MEMORY_WEIGHTS, Narrowing, least_harmful
from ..rtl.plan import Plan, Rate, meets, plan, weight_room
from ..targets.boards import Board
from .placing import can_be_crowded

_MOST_QUANTISATIONS = 5  # of widths that the planner placed in a rough form, until it places the careful one too
_NOTABLY_FASTER = 1.03  # No smaller gain in rate is worth any accuracy.
_NOTABLY_CHEAPER = 0.96  # The bisection for the fastest widths tells no closer costs apart.
_RATES_COMPARED = 6
_MEMORY_LEADS = 0.5  # Above this weight, a path narrows the largest layers before the busiest.
_NOTABLY_LESS_HARM = 0.8  # No smaller gain is worth another careful quantisation.
_PRUNING_SHARE = 0.75  # of the harm that the loss allows; the rest is the widths'

Admits = Callable[[Network], bool]


class Fastest(NamedTuple):
    attempt: Attempt
    images_per_s: float


class Miss(NamedTuple):
    loss: Loss
    culprit: str
    place: str
    """Words for the culprit."""


class WidthPicker:
    """`how` has the widths that stay if they serve. `own` is the model that the user gave, if it has those widths."""

    def __init__(self, quantiser: Quantiser, how: Quantisation, board: Board, own: Model | None = None) -> None:
        self._quantiser = quantiser
        self._how = how
        self._board = board
        self._own = own
        self._missed: list[Attempt] = []
        """The attempts that met a rate but lost too much."""
        self._untrained = cache(self._untrained_anew)

    def for_rate(self, rate: float) -> Attempt | None:
        """Crowds the chip only if all that routes easily loses too much, since a crowded chip routes slowly."""
        if rate > self._board.clocks[-1] * 1e6:
            return None
        for crowded in (False, True) if can_be_crowded(self._board) else (True,):
            for attempt in self._attempts(rate, self._admits(rate, crowded)):
                if attempt.passes:
                    return attempt
                self._missed.append(attempt)
        return None

    def fastest(self, limit: float) -> Fastest | None:
        """The fastest widths that lose at most `limit` without training, unless those of `how` are about as fast."""
        usual = self._usual_fastest
        genes = self._narrowest_within(limit)
        narrow = None if genes is None else self._with_rate(self._untrained(self._quantiser.harm.widths(genes), limit))
        if genes is None or not narrow or (usual and narrow.images_per_s < _NOTABLY_FASTER * usual.images_per_s):
            return usual
        # The rate rises in steps, so wider widths may be as fast.
        rate = narrow.images_per_s / _NOTABLY_FASTER
        wider = next(self._least_harmful(rate, self._admits(rate)), genes)
        harm = self._quantiser.harm
        if harm.of(wider) < _NOTABLY_LESS_HARM * harm.of(genes):
            better = self._with_rate(self._untrained(harm.widths(wider), limit))
            if better and better.images_per_s >= rate:
                return better
        return narrow

    def trained(self, fastest: Fastest, rate: Rate = None) -> Attempt:
        """Fine-tunes if `how` asks for it, and keeps `rate` if that is a number, or else nearly all of the speed."""
        if not self._how.fine_tunes:
            return fastest.attempt
        least = rate if isinstance(rate, int | float) else fastest.images_per_s / _NOTABLY_FASTER
        widths = replace(fastest.attempt.how.widths, is_default=True)
        is_crowded = not self._admits(least)(fastest.attempt.model.network)
        tuned = self._quantiser.attempt(replace(self._how, widths=widths, admits=self._admits(least, is_crowded)))
        return tuned if tuned.passes else fastest.attempt

    def nearest_miss(self) -> Miss | None:
        """Of the widths that met a rate, those that lost least."""
        misses = [(attempt.loss, attempt.how) for attempt in self._missed if attempt.loss]
        if not misses:
            return None
        loss, how = min(misses, key=lambda each: each[0].worst)
        return Miss(loss, *self._quantiser.place_of_loss(how))

    def widths_to_prune_at(self, limit: float) -> Widths:
        """Pruning comes last, so it starts from narrow widths, though ones that leave it most of the loss."""
        genes = self._narrowest_within(limit)
        if genes is None:
            return self._how.widths
        harm = self._quantiser.harm
        path = self._narrowing_for_speed.path()
        allowed = max(harm.of(path[0]), (1 - _PRUNING_SHARE) * harm.of(genes))
        return harm.widths(next(each for each in reversed(path) if harm.of(each) <= allowed))

    @cached_property
    def usual(self) -> Attempt:
        """The model that there would be without a rate, and without fine-tuning."""
        if self._own:
            return Attempt(self._how, self._own, None)
        return self._quantiser.attempt(replace(self._how, epochs=0, deadline=math.inf))

    def _admits(self, rate: float, crowded: bool = False) -> Admits:
        return partial(meets, board=self._board, rate=rate, crowded=crowded)

    def _untrained_anew(self, widths: Widths, limit: float) -> Attempt:
        self._quantiser.progress(f"Trying {widths}")
        return self._quantiser.attempt(
            Quantisation(replace(widths, is_default=False), macs=self._how.macs, max_loss=limit)
        )

    # A number

    def _attempts(self, rate: float, admits: Admits) -> Iterator[Attempt]:
        """The usual widths if they meet the rate, and then the most accurate that do."""
        how = replace(self._how, admits=admits)
        tried = [attempt.how.widths for attempt in self._missed]
        if self._own:
            if how.widths not in tried and admits(self._own.network):
                yield self._trained(how) if how.fine_tunes else self.usual
        elif how.widths not in tried and self._might_place(how.widths, admits) and self._places(how.widths, admits):
            yield self._trained(how)
        for genes in islice(self._least_harmful(rate, admits), _MOST_QUANTISATIONS):
            widths = self._quantiser.harm.widths(genes)
            if widths in tried:
                return
            self._quantiser.progress(f"Trying {widths}")
            if self._places(widths, admits):
                yield self._trained(replace(how, widths=replace(widths, is_default=True)))
                return

    def _trained(self, how: Quantisation) -> Attempt:
        """Widths that depend on their training to pass get half of the time, which leaves some for the next ones."""
        if math.isfinite(how.deadline):
            limit = DEFAULT_MAX_LOSS if how.max_loss is None else how.max_loss
            if not self._untrained(how.widths, limit).passes:
                how = replace(how, deadline=(how.deadline + time.monotonic()) / 2)
        return self._quantiser.attempt(how)

    def _least_harmful(self, rate: float, admits: Admits) -> Iterator[Integers]:
        cycles = self._board.clocks[-1] * 1e6 / rate
        narrowings = [Narrowing(self._quantiser.harm, self._board, cycles, weight) for weight in MEMORY_WEIGHTS]
        return least_harmful(narrowings, partial(self._might_place, admits=admits))

    def _might_place(self, widths: Widths, admits: Admits) -> bool:
        self._quantiser.progress(f"Asking the planner{DETAIL}{widths}")
        return admits(self._quantiser.rough(replace(self._how, widths=widths)))

    def _places(self, widths: Widths, admits: Admits) -> bool:
        """Only the real integers say how wide the sums are."""
        return admits(self._quantiser.calibrated(widths, Method(), self._how.macs).network)

    # The fastest

    @cached_property
    def _usual_fastest(self) -> Fastest | None:
        return self._with_rate(self.usual)

    @cached_property
    def _narrowing_for_speed(self) -> Narrowing:
        """Memory counts as far as the weights fill the chip."""
        graph = self._quantiser.floats.graph
        bits = sum(weight_count(graph, layer) * self._how.widths.of(layer) for layer in graph.weighted())
        memory_weight = np.clip(bits / weight_room(self._board), min(MEMORY_WEIGHTS), max(MEMORY_WEIGHTS))
        found = self._fastest_plan(self.usual.model.network)
        cycles = found.cycles_per_image if found else costs(graph).mults / self._board.capacity.dsps
        return Narrowing(self._quantiser.harm, self._board, cycles, float(memory_weight))

    def _narrowest_within(self, limit: float) -> Integers | None:
        """Weights that nearly fill the chip need not be what holds the rate back, so logic alone is tried too."""
        narrowings = [self._narrowing_for_speed]
        if narrowings[0].memory_weight > _MEMORY_LEADS:
            narrowings.append(replace(narrowings[0], memory_weight=min(MEMORY_WEIGHTS)))
        found = (self._narrowest_along(narrowing, limit) for narrowing in narrowings)
        return max((genes for genes in found if genes is not None), key=self._rough_rate, default=None)

    def _narrowest_along(self, narrowing: Narrowing, limit: float) -> Integers | None:
        """Along the path the loss rises as the cost falls, so a bisection finds the last that passes."""
        widest, *narrower = narrowing.path()
        candidates = [widest]
        for genes in narrower:
            if narrowing.cost(genes) < _NOTABLY_CHEAPER * narrowing.cost(candidates[-1]):
                candidates.append(genes)

        def fails(genes: Integers) -> bool:
            loss = self._untrained(self._quantiser.harm.widths(genes), limit).loss
            return bool(loss and not loss.is_safely_within(limit))

        passing = bisect_left(candidates, True, key=fails)
        if not passing:
            return None
        # The planner does not always make more of narrower widths. Of equals, the narrowest has been tried already.
        fastest = max(candidates[passing - 1 :: -1][:_RATES_COMPARED], key=self._rough_rate)
        return candidates[passing - 1] if fails(fastest) else fastest

    def _rough_rate(self, genes: Integers) -> float:
        widths = self._quantiser.harm.widths(genes)
        found = self._fastest_plan(self._quantiser.rough(replace(self._how, widths=widths)))
        return found.images_per_s if found else 0

    def _with_rate(self, attempt: Attempt) -> Fastest | None:
        found = self._fastest_plan(attempt.model.network) if attempt.passes else None
        return found and Fastest(attempt, found.images_per_s)

    def _fastest_plan(self, network: Network) -> Plan | None:
        self._quantiser.progress("Asking the planner")
        try:
            return plan(network, self._board, "max")
        except DoesNotFit:
            return None
