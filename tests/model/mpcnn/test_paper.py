"""The plain model against the paper's equations and algorithms, written out as loops over numbers."""

import math

import numpy as np
import pytest
import torch

from mpsim.model.mpcnn.architecture import Architecture
from mpsim.model.mpcnn.plain import MPCNN

POOL = {"max": max, "min": min, "mean": lambda values: sum(values) / len(values)}
INFINITE = math.inf


class Paper:
    def __init__(self, network):
        self.settings = network.architecture
        self.weights = {name: value.numpy() for name, value in network.state_dict().items()}
        self.widths = list(range(1, self.settings.max_window + 1))
        self.poolings_b = [p for p in self.settings.poolings if p != "mean" and self.settings.per_dimension_filters]

    def filters(self, block, ws, p):
        name = f"sentence_model.{block}.{ws - 1}"
        return self.weights[f"{name}.weight"][p], self.weights[f"{name}.bias"][p]

    def group_a(self, ws, pooling, sent):
        """Equations 1 and 2."""
        if ws == INFINITE:
            return [POOL[pooling]([word[k] for word in sent]) for k in range(len(sent[0]))]
        w, b = self.filters("block_a", ws, self.settings.poolings.index(pooling))
        pooled = []
        for j in range(len(b)):
            windows = [np.concatenate(sent[i : i + ws]) for i in range(1 + len(sent) - ws)]
            pooled.append(POOL[pooling]([math.tanh(w[:, j].ravel() @ window + b[j]) for window in windows]))
        return pooled

    def group_b(self, ws, pooling, sent):
        """A Dim × numFilter_B matrix."""
        w, b = self.filters("block_b", ws, self.poolings_b.index(pooling))
        pooled = np.empty(b.T.shape)
        for k, j in np.ndindex(pooled.shape):
            windows = [[word[k] for word in sent[i : i + ws]] for i in range(1 + len(sent) - ws)]
            pooled[k][j] = POOL[pooling]([math.tanh(w[:, j, k] @ window + b[j, k]) for window in windows])
        return pooled

    def com_u2(self, x, y):
        if not self.settings.distances:
            return []
        lengths = math.hypot(*x) * math.hypot(*y)
        return [float(np.dot(x, y)) / lengths if lengths else 0.0, math.dist(x, y)]

    def com_u1(self, x, y):
        return self.com_u2(x, y) + [abs(a - b) for a, b in zip(x, y, strict=True)]

    def algorithm_1(self, s1, s2, widths):
        fea = []
        for p in self.settings.poolings:
            reg_m1 = np.column_stack([self.group_a(ws, p, s1) for ws in widths])
            reg_m2 = np.column_stack([self.group_a(ws, p, s2) for ws in widths])
            fea_h = [self.com_u2(reg_m1[i], reg_m2[i]) for i in range(len(reg_m1))]
            fea += np.transpose(fea_h).ravel().tolist()  # the model lists the cosines first
        return fea

    def algorithm_2(self, s1, s2, widths):
        fea_a, fea_infinite, fea_b = [], [], []
        for p in self.settings.poolings:
            for ws1 in widths:
                for ws2 in widths:
                    fea_a += self.com_u1(self.group_a(ws1, p, s1), self.group_a(ws2, p, s2))
            if self.settings.infinite_window == "separate":
                fea_infinite += self.com_u1(self.group_a(INFINITE, p, s1), self.group_a(INFINITE, p, s2))
            for ws1 in self.widths if p in self.poolings_b else []:
                o_g1, o_g2 = self.group_b(ws1, p, s1), self.group_b(ws1, p, s2)
                for i in range(self.settings.per_dimension_filters):
                    fea_b += self.com_u1(o_g1[:, i], o_g2[:, i])
        return fea_a + fea_infinite + fea_b

    def flatten(self, sent):
        groups = [self.group_a(ws, p, sent) for p in self.settings.poolings for ws in self.widths]
        if self.settings.infinite_window != "none":
            groups += [self.group_a(INFINITE, p, sent) for p in self.settings.poolings]
        groups += [self.group_b(ws, p, sent).T.ravel() for p in self.poolings_b for ws in self.widths]
        return np.concatenate(groups)

    def features(self, s1, s2):
        if self.settings.flatten:
            return self.com_u1(self.flatten(s1), self.flatten(s2))
        widths = self.widths + [INFINITE] * (self.settings.infinite_window == "joined")
        horizontal = self.algorithm_1(s1, s2, widths) if self.settings.horizontal else []
        return horizontal + (self.algorithm_2(s1, s2, widths) if self.settings.vertical else [])

    def output(self, fea):
        hidden = np.tanh(fea @ self.weights["hidden_weight"] + self.weights["hidden_bias"])
        return self.weights["output.weight"] @ hidden + self.weights["output.bias"]


def test_the_plain_model_is_the_papers(architecture, random_pairs):
    data, pairs = random_pairs(architecture.max_window, dims=(3, 2), dtype=torch.float64)
    torch.manual_seed(0)
    network = MPCNN(architecture, 5, 4).double()
    paper, batch = Paper(network), pairs.batch(np.arange(len(pairs)))

    def sentence(number):
        rows = data.tokens[:, data.offsets[number] : data.offsets[number + 1]].T
        words = [np.array(pairs.tables[0][word].tolist() + pairs.tables[1][tag].tolist()) for word, tag in rows]
        return words + [np.zeros(5)] * (architecture.max_window - len(words))

    features = np.array([paper.features(sentence(first), sentence(second)) for first, second in data.pairs])
    with torch.no_grad():
        np.testing.assert_allclose(network.features(batch), features, atol=1e-5)
        np.testing.assert_allclose(network(batch), [paper.output(fea) for fea in features], atol=1e-5)


@pytest.mark.parametrize(("dim", "count"), [(300, 52_536), (525, 91_686)])
def test_feature_counts_follow_the_authors_formula(random_pairs, dim, count):
    with torch.device("meta"):
        network = MPCNN(Architecture(), dim, 2)
    _, pairs = random_pairs(3, dims=(dim,), device="meta")
    assert network.features(pairs.batch(np.arange(2))).shape == (2, count)
    assert Architecture().feature_count(dim) == count
