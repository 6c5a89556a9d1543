"""Data for retrieval: pairs that all match, triplets, and texts with cluster ids. Each pair's group is its cluster."""

from collections import Counter
from dataclasses import replace
from itertools import cycle

import numpy as np

from mpsim.model.tasks.metrics import group_rows

from ..pairs import Pairs
from ..split import pair_keys, text_key
from .clues import is_missing_mark, names_text, plain_name
from .columns import Column, Columns, find_top, joined
from .reading import Reading
from .table import Table, check_sentence


def read_clusters(table: Table) -> Reading:
    """Pair each text with the next of its cluster. A text that is alone becomes a negative for one of those pairs."""
    columns, log, options = Columns(table, find_top), table.log, table.options
    ids = columns.find(options.cluster_column or "")
    texts = columns.find(options.a_column) if options.a_column else _text_column(columns, ids)
    if texts is ids:
        log.refuse(f"{ids} can't be both the text and its cluster.")
    log.facts |= {"layout": "a text in each row", "a": str(texts), "cluster": str(ids)}
    entries: dict[tuple[str, str], tuple[int, str]] = {}  # a cluster's repeats of a text teach nothing
    for row in columns.rows:
        if row.blank or (columns.header and row.cells == columns.header.cells):
            continue
        if table.delimited and row.width > len(columns.all):
            log.refuse("too many fields. Put double quotes around any that holds the delimiter.", row.line)
        text, cell = str(texts.read(row)), ids.read(row)
        check_sentence(text, log.place(row.line))
        name = plain_name(cell)
        if not text.strip():
            log.tally("blank texts skipped", row.line)
        elif not name or is_missing_mark(cell) or name == "-1":  # clustering tools write -1 for none
            log.tally("texts skipped because they have no cluster id", row.line)
        else:
            entries.setdefault((name, text_key(text)), (row.line, text))

    listed, found, alone = list(entries.values()), [], []
    for rows in group_rows(name for name, _ in entries):
        members = [listed[row] for row in rows]
        following = members[1:] + members[:1] * (len(members) > 2)
        found += [(line, a, b, 1.0) for (line, a), (_, b) in zip(members, following, strict=False)]
        alone += members * (len(members) == 1)
    if not found:
        log.refuse(f"no two different texts share a cluster in {ids}. Check --cluster-column.")
    found += [(line, a, b, 0.0) for (line, b), (_, a, _, _) in zip(alone, cycle(list(found)), strict=False)]
    lines, first, second, labels = zip(*found, strict=True)
    pairs = Pairs(first, second, np.array(labels))
    log.warn()
    return Reading(replace(pairs, groups=_linked(pairs)), list(lines), log, retrieval=True)


def _text_column(columns: Columns, ids: Column) -> Column:
    texts = [column for column in columns.texts if column is not ids]
    named, prose = [each for each in texts if names_text(each.name)], [each for each in texts if each.is_prose]
    found = [each for each in (texts, named, prose) if len(each) == 1]
    if not found:
        problem = f"the texts could be in {joined(texts, 'or')}" if texts else "found no column of texts"
        columns.log.refuse(f"{problem}. Name theirs with --a-column.")
    return found[0][0]


def can_retrieve(reading: Reading) -> bool:
    """Whether the pairs say only what matches: they have no labels, or are all a yes, or came as triplets or lists."""
    labels = reading.pairs.labels
    if reading.retrieval or labels is None:
        return True
    if reading.classes or reading.pairs.groups is not None:
        return False
    return bool(np.all(labels == 1) or (reading.from_candidates and np.isin(labels, (0, 1)).all()))


def as_retrieval(reading: Reading) -> Reading:
    """The reading with each pair's cluster as its group. Pairs without labels all match."""
    if reading.retrieval:
        return reading
    pairs = reading.pairs
    labels = np.ones(len(pairs)) if pairs.labels is None else pairs.labels
    if reading.classes or not np.isin(labels, (0, 1)).all() or not labels.any():
        reading.log.refuse("retrieval takes pairs that match: without labels, or with 1 for a match and 0 for none.")
    pairs, lines = replace(pairs, labels=labels), reading.lines
    groups = _linked(pairs)
    # Where matches chain most texts together, as clicks do, sharing a match does not make two texts alike.
    if 2 * max(Counter(groups).values()) > len(pairs):
        rows = [first for first, *_ in group_rows(pair_keys(pairs))]  # or a pair's reverse would have another group
        pairs, lines = pairs.take(rows), [lines[row] for row in rows]
        groups = list(map(text_key, pairs.a))
    # A query without a match can't be judged, so its negatives join another cluster.
    matched = dict.fromkeys(group for group, label in zip(groups, pairs.gold, strict=True) if label)
    others = cycle(matched)
    groups = [group if group in matched else next(others) for group in groups]
    return replace(reading, pairs=replace(pairs, groups=groups), lines=lines, retrieval=True)


def _linked(pairs: Pairs[str]) -> list[str]:
    """The cluster of each pair's first text, named after one of its texts. Matches link texts into clusters."""
    from scipy.cluster.hierarchy import DisjointSet

    first, second = list(map(text_key, pairs.a)), list(map(text_key, pairs.b))
    clusters = DisjointSet(first + second)
    for row in np.flatnonzero(pairs.gold == 1):
        clusters.merge(first[row], second[row])
    return [clusters[text] for text in first]
