"""Two-level factorial designs: which combinations of some factors to run, and what a fraction of them confounds.

A combination is the tuple of the factors that it applies. A term is a tuple of factors too: one for a main effect, and
several for their interaction.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations
from operator import xor

MOST_FACTORS = 15
_MOST_BY_DEFAULT = 64
_CLEAR_RESOLUTION = 5  # no main effect or pair is confounded with another

Factors = tuple[str, ...]


def default_size(factors: int) -> int:
    """The fewest combinations that tell all main effects and pairs apart, or else 64, which spare the main effects."""
    size = min(2**factors, 16)
    while size < _MOST_BY_DEFAULT and not _generators(range(size), factors, _CLEAR_RESOLUTION):
        size *= 2
    return size


def design(factors: Sequence[str], size: int) -> list[Factors]:
    """So many combinations, from the empty one up, with each factor in half of them. `size` is a power of two.

    Each factor has a generator, a set of bits. Run number r applies the factors that share an odd number of bits with
    r. The resolution is the highest that a first fit of the generators reaches.
    """
    orders = range(size), sorted(range(size), key=lambda bits: -bits.bit_count())
    resolutions = range(len(factors) + 2, 2, -1)
    fits = ([_generators(order, len(factors), resolution) for order in orders] for resolution in resolutions)
    generators = max(next(filter(any, fits)), key=lambda found: len({a ^ b for a, b in combinations(found, 2)}))
    runs = [[at for at, bits in enumerate(generators) if (bits & run).bit_count() % 2] for run in range(size)]
    return [tuple(factors[at] for at in run) for run in sorted(runs, key=lambda run: (len(run), run))]


def terms(factors: Sequence[str], most: int = 2) -> Iterator[Factors]:
    """The main effects, and then the interactions of up to `most` factors."""
    for order in range(1, most + 1):
        yield from combinations(factors, order)


def is_plus(combination: Factors, term: Factors) -> bool:
    """Whether a combination lies on a term's plus side: it applies the one factor, or both or neither of a pair."""
    return len(set(term) - set(combination)) % 2 == 0


def aliases(factors: Sequence[str], runs: Sequence[Factors]) -> dict[Factors, list[Factors]]:
    """For each main effect and pair, the other terms that split the runs as it does, the simplest first."""
    columns = {factor: sum(1 << at for at, run in enumerate(runs) if factor in run) for factor in factors}

    def column(term: Factors) -> int:
        return reduce(xor, (columns[factor] for factor in term))

    alike = defaultdict(list)
    for term in terms(factors, len(factors)):
        alike[column(term)].append(term)
    return {term: [other for other in alike[column(term)] if other != term] for term in terms(factors)}


def _generators(candidates: Sequence[int], count: int, resolution: int) -> list[int]:
    """So many generators, of which no fewer than `resolution` cancel out, or none if the candidates don't suffice."""
    single_bits = [1 << bit for bit in range(len(candidates).bit_length() - 1)]
    chosen: list[int] = []
    fewest = {0: 0}  # for each exclusive or of chosen generators, how few of them give it
    for bits in [*single_bits, *candidates]:
        if len(chosen) < count and fewest.get(bits, resolution) + 1 >= resolution:
            chosen.append(bits)
            for other, number in list(fewest.items()):
                fewest[other ^ bits] = min(fewest.get(other ^ bits, resolution), number + 1)
    return chosen if len(chosen) == count else []
