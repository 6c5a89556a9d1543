"""Each pair's influence on a metric, by the jackknife: between samples, the metric varies as their mean does.

Scores are [runs, pairs], and so is each result. Nothing is scored again without a pair: its part is taken out of sums.
A metric that is undefined without a pair counts as 0 there.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .metrics import centred

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def pearson(scores: Floats, labels: Floats) -> Floats:
    pairs = len(labels)

    def without_each(products: Floats) -> Floats:
        sums = products.sum(axis=-1, keepdims=True)
        left = sums - products * pairs / max(pairs - 1, 1)
        return np.where(np.abs(left) > 1e-12 * np.abs(sums), left, 0.0)

    x, y = centred(scores), centred(labels)
    return _jackknife(_ratio(without_each(x * y), np.sqrt(without_each(x * x) * without_each(y * y))))


def spearman(scores: Floats, labels: Floats) -> Floats:
    """Without a pair, each other rank moves half a step towards it, once both are centred."""

    def without_each(x: _Order, y: _Order, concordance: Floats) -> Floats:
        a, b = x.centred_ranks(), y.centred_ranks()
        return _of_others(a * b) - (x.signed(b) + y.signed(a)) / 2 + concordance / 4

    x, y = _Order(scores), _Order(labels[None])
    spreads = without_each(x, x, x.untied()) * without_each(y, y, y.untied())
    return _jackknife(_ratio(without_each(x, y, _concordance(x, y)), np.sqrt(spreads.clip(min=0))))


def f1(called: Flags, positive: Flags) -> Floats:
    return _jackknife(_ratio(2 * _of_others(called & positive), _of_others(called) + _of_others(positive)))


def macro_f1(called: NDArray[np.intp], labels: Floats, classes: int) -> Floats:
    """`called` has the number of the class that each run gives each pair."""
    numbers = np.arange(classes)[:, None, None]
    ours, gold = called == numbers, labels == numbers
    occurrences = _of_others(ours) + _of_others(gold)
    each = _ratio(2 * _of_others(ours & gold), occurrences)
    return _jackknife(_ratio(each.sum(axis=0), np.count_nonzero(occurrences, axis=0)))


def roc_auc(scores: Floats, positive: Flags) -> Floats:
    order = _Order(scores)
    # Of the comparisons with the other answer that a pair takes part in, the right ones less the wrong ones.
    balance = np.where(positive, -order.signed(~positive), order.signed(positive))
    left = balance.sum(axis=-1, keepdims=True) / 2 - balance
    comparisons = _of_others(positive) * _of_others(~positive)
    return _jackknife(_ratio(comparisons + left, 2 * comparisons))


def pr_auc(scores: Floats, positive: Flags) -> Floats:
    """Without a pair, the precision changes at each positive that scores no higher."""
    order = _Order(scores)
    called, correct = len(positive) - order.lower, positive.sum() - order.below(positive)
    precision = positive * correct / called
    less_a_no, less_a_yes = positive * _ratio(correct, called - 1), positive * _ratio(correct - 1, called - 1)
    change = np.where(positive, order.up_to(less_a_yes - precision) - less_a_yes, order.up_to(less_a_no - precision))
    return _jackknife(_ratio(precision.sum(axis=-1, keepdims=True) + change, _of_others(positive)))


class _Order:
    """Each run's pairs in the order of their values, for sums over the pairs on either side of each."""

    def __init__(self, values: Floats) -> None:
        self.rising = np.argsort(values, axis=-1)
        runs = list(zip(_take(values, self.rising), values, strict=True))
        self.lower = np.array([np.searchsorted(*run, side="left") for run in runs])  # how many values are lower
        self.no_higher = np.array([np.searchsorted(*run, side="right") for run in runs])

    def below(self, weights: ArrayLike) -> Floats:
        return _take(self._running(weights), self.lower)

    def up_to(self, weights: ArrayLike) -> Floats:
        return _take(self._running(weights), self.no_higher)

    def signed(self, weights: ArrayLike) -> Floats:
        """The weights of the higher pairs, less those of the lower ones."""
        running = self._running(weights)
        return np.asarray(running[:, -1:] - _take(running, self.no_higher) - _take(running, self.lower))

    def centred_ranks(self) -> Floats:
        return np.asarray((self.lower + self.no_higher - self.lower.shape[-1]) / 2)

    def untied(self) -> Floats:
        """How many pairs have another value."""
        return np.asarray(self.lower.shape[-1] - self.no_higher + self.lower, np.float64)

    def _running(self, weights: ArrayLike) -> Floats:
        return _running_sums(_take(np.atleast_2d(np.asarray(weights, np.float64)), self.rising))


def _concordance(x: _Order, y: _Order) -> Floats:
    """Each pair's part in Kendall's τ: the pairs that both orders put on one side of it, less those on opposite sides.

    This is a wavelet matrix. Bit by bit, the pairs are split by their label's number and keep their order in x. Each
    pair follows its own bits, and counts the others as they part from it.
    """
    own = np.unique(y.lower[0], return_inverse=True)[1]
    numbers, pairs = own[x.rising], len(own)
    # Where the pairs that have not parted from it start, reach its x, pass its x, and end.
    marks = np.array(np.broadcast_arrays(0, x.lower, x.no_higher, pairs))
    total = np.zeros(x.lower.shape)
    for bit in reversed(range(int(own.max()).bit_length())):
        is_set, own_is_set = (numbers >> bit) % 2 == 1, (own >> bit) % 2 == 1
        running = _running_sums(is_set)
        ones = _take(running[None], marks)
        zeros = marks - ones
        start, reached, passed, end = np.where(own_is_set, -zeros, ones)
        total += (end - passed) - (reached - start)
        marks = np.where(own_is_set, pairs - running[:, -1:] + ones, zeros)
        numbers = _take(numbers, np.argsort(is_set, axis=-1, kind="stable"))
    return total


def _jackknife(without_each: Floats) -> Floats:
    """The pseudo-values, less their mean, of a metric that has these values without each pair."""
    return np.asarray((1 - without_each.shape[-1]) * centred(without_each))


def _of_others(values: ArrayLike) -> Floats:
    """For each pair, the sum over the others."""
    each = np.asarray(values, np.float64)
    return np.asarray(each.sum(axis=-1, keepdims=True) - each)


def _ratio(above: Floats, below: NDArray[np.number]) -> Floats:
    return np.asarray(np.divide(above, below, out=np.zeros(above.shape), where=below > 0))


def _running_sums(values: NDArray[Any]) -> NDArray[Any]:
    """The sums of the first 0, 1, ... n values."""
    return np.pad(values.cumsum(axis=-1), ((0, 0), (1, 0)))


def _take(values: NDArray[Any], places: NDArray[np.intp]) -> NDArray[Any]:
    return np.take_along_axis(values, places, axis=-1)
