"""Figures quoted from Tables 1-4 of He, Gimpel and Lin (2015). They are strings, so that they print as published."""

from dataclasses import dataclass

CITATION = "He, Gimpel and Lin (2015)"


@dataclass(frozen=True)
class QuotedTable:
    """One of Tables 1-3. Each row is a model and its `metrics`, and the last is the paper's own."""

    number: int
    title: str
    metrics: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]

    @property
    def headline(self) -> float:
        """The paper's own score in the first metric. Accuracy is a fraction."""
        text = self.rows[-1][1]
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


@dataclass(frozen=True)
class QuotedAblation:
    """A row of Table 4. `changes` has the change in the headline metric, on each task that the ablation applies to."""

    group: int
    component: str
    changes: dict[str, str]

    def change_on(self, task: str) -> float | None:
        """The change as a number. The paper gives accuracy in points, and this is a fraction."""
        if task not in self.changes:
            return None
        return float(self.changes[task]) / (100 if RESULTS[task].metrics[0] == "accuracy" else 1)


RESULTS = {
    "msrp": QuotedTable(
        1,
        "MSRP",
        ("accuracy", "f1"),
        (
            ("Hu et al. (2014) ARC-I", "69.6%", "80.3%"),
            ("Hu et al. (2014) ARC-II", "69.9%", "80.9%"),
            ("Blacoe and Lapata (2012)", "73.0%", "82.3%"),
            ("Fern and Stevenson (2008)", "74.1%", "82.4%"),
            ("Finch (2005)", "75.0%", "82.7%"),
            ("Das and Smith (2009)", "76.1%", "82.7%"),
            ("Wan et al. (2006)", "75.6%", "83.0%"),
            ("Socher et al. (2011)", "76.8%", "83.6%"),
            ("Madnani et al. (2012)", "77.4%", "84.1%"),
            ("Ji and Eisenstein (2013)", "80.41%", "85.96%"),
            ("Yin and Schütze (2015), without pretraining", "72.5%", "81.4%"),
            ("Yin and Schütze (2015), with pretraining", "78.1%", "84.4%"),
            ("Yin and Schütze (2015), pretraining + sparse features", "78.4%", "84.6%"),
            (f"{CITATION} MP-CNN", "78.60%", "84.73%"),
        ),
    ),
    "sick": QuotedTable(
        2,
        "SICK",
        ("pearson", "spearman", "mse"),
        (
            ("Socher et al. (2014) DT-RNN", "0.7863", "0.7305", "0.3983"),
            ("Socher et al. (2014) SDT-RNN", "0.7886", "0.7280", "0.3859"),
            ("Lai and Hockenmaier (2014)", "0.7993", "0.7538", "0.3692"),
            ("Jimenez et al. (2014)", "0.8070", "0.7489", "0.3550"),
            ("Bjerva et al. (2014)", "0.8268", "0.7721", "0.3224"),
            ("Zhao et al. (2014)", "0.8414", "–", "–"),
            ("LSTM", "0.8477", "0.7921", "0.2949"),
            ("Bi-LSTM", "0.8522", "0.7952", "0.2850"),
            ("2-layer LSTM", "0.8411", "0.7849", "0.2980"),
            ("2-layer Bidirectional LSTM", "0.8488", "0.7926", "0.2893"),
            ("Tai et al. (2015) Const. LSTM", "0.8491", "0.7873", "0.2852"),
            ("Tai et al. (2015) Dep. LSTM", "0.8676", "0.8083", "0.2532"),
            (f"{CITATION} MP-CNN", "0.8686", "0.8047", "0.2606"),
        ),
    ),
    "msrvid": QuotedTable(
        3,
        "MSRVID",
        ("pearson",),
        (
            ("Rios et al. (2012)", "0.7060"),
            ("Wang and Cer (2012)", "0.8037"),
            ("Beltagy et al. (2014)", "0.8300"),
            ("Bär et al. (2012)", "0.8730"),
            ("Šarić et al. (2012)", "0.8803"),
            (f"{CITATION} MP-CNN", "0.9090"),
        ),
    ),
}

HEADLINE_TASKS = ("sick", "msrvid", "msrp")
ABLATED_TASKS = ("msrp", "msrvid", "sick")


def _ablation(group: int, component: str, *changes: str) -> QuotedAblation:
    return QuotedAblation(group, component, dict(zip(ABLATED_TASKS, changes, strict=False)))


ABLATIONS = {
    "ablation-1": _ablation(1, "POS embeddings", "-0.81"),
    "ablation-2": _ablation(1, "PARAGRAM embeddings", "-1.33"),
    "ablation-3": _ablation(2, "Per-dimension filters", "-0.75", "-0.0067", "-0.0014"),
    "ablation-4": _ablation(2, "Min and mean pooling", "-0.58", "-0.0112", "+0.0001"),
    "ablation-5": _ablation(2, "Multiple widths", "-2.14", "-0.0048", "-0.0012"),
    "ablation-6": _ablation(3, "Cosine and L2 distance", "-2.31", "-0.0188", "-0.0309"),
    "ablation-7": _ablation(4, "Horizontal algorithm", "-0.92", "-0.0097", "-0.0117"),
    "ablation-8": _ablation(4, "Vertical algorithm", "-2.15", "-0.0063", "-0.0027"),
    "ablation-9": _ablation(4, "Similarity layer", "-1.90", "-0.0121", "-0.0288"),
}
