"""The largest values that settings may have. Each lies far above real use; docs/settings.md lists them."""

MOST_EPOCHS = 10**6
MOST_COUNTED = 10**9  # pairs, filters, units and the like. A network's size is limited by the memory that it takes.
MOST_DIMENSIONS = 10**4  # of word vectors
MOST_THREADS = 1024
MOST_ROUNDS = 10**4  # of a benchmark
LARGEST_FACTOR = 1e6
LARGEST_FLOAT = 3e38  # that float32 holds


def check_range(settings: object, name: str, least: float, most: float, *, above: bool = False) -> None:
    """Raise ValueError unless a setting is None or in this range. With `above`, `least` itself is left out."""
    value = getattr(settings, name)
    if value is not None and not (least <= value <= most and (value > least or not above)):
        top = f"{most:,.0f}" if most <= MOST_COUNTED else f"{most:g}"
        raise ValueError(f"{name} must be {'above' if above else 'at least'} {least} and at most {top}, not {value}")
