"""Group texts by the links between them, so that no stray link chains two groups."""

from collections import Counter, defaultdict

import numpy as np

from .pairing import Numbers


def first_of_cluster(count: int, links: Numbers) -> Numbers:
    """For each of `count` texts, the first text of its cluster. The `links` are pairs of duplicates, best first.

    In turn, each link joins its two clusters if more than half of all the pairs between them are links.
    """
    between: defaultdict[int, Counter[int]] = defaultdict(Counter)  # the number of links between two clusters
    for a, b in links.tolist():
        between[a][b] = between[b][a] = 1
    members, cluster_of = {text: [text] for text in between}, np.arange(count)
    for link in links:
        small, large = sorted(cluster_of[link].tolist(), key=lambda cluster: len(members[cluster]))
        if small == large or 2 * between[small][large] <= len(members[small]) * len(members[large]):
            continue
        cluster_of[members[small]] = large
        members[large] += members.pop(small)
        for other, shared in between.pop(small).items():
            del between[other][small]
            if other != large:
                between[other][large] = between[large][other] = between[large][other] + shared
    _, first, places = np.unique(cluster_of, return_index=True, return_inverse=True)
    return first[places]
