"""The researcher's guide, followed as it is written."""

import random
import re
import shlex

import pytest
from own_pairs import overlapping, run, write_pairs, write_vectors
from ruamel.yaml import YAML

from mpsim import predictions
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import merge

GUIDE = (PACKAGE_ROOT / "docs/own-studies.md").read_text("utf-8")


def jumbled(seed):
    """Pairs whose word order says nothing, so that the guide's system needs its words or its stems."""
    draw = random.Random(seed)
    return [(a, " ".join(draw.sample(b.split(), 5)), label) for a, b, label in overlapping(200, seed)]


@pytest.mark.slow
def test_the_guide_leads_from_a_file_to_the_table_the_interactions_and_the_errors(tmp_path):
    lab, yaml, printed = tmp_path / "lab", YAML(typ="safe"), {}
    (_, _, init), (_, _, task), *steps = re.findall(r"([^\n]*)\n\n```(\w+)\n(.*?)```", GUIDE, re.DOTALL)
    run(*shlex.split(init.partition("&&")[0])[1:], cwd=tmp_path)
    (lab / "own/tickets").mkdir(parents=True)
    write_pairs(lab / "own/tickets/pairs.csv", jumbled(1))
    write_pairs(lab / "own/tickets/test.csv", jumbled(2))
    small = {
        "download.source": "sample",
        "embeddings.glove.path": str(write_vectors(tmp_path / "vectors.txt")),
        "mpcnn": {"per_dimension_filters": 2, "hidden_units": 8},
        "train.epochs": 1,
    }
    yaml.dump(merge(yaml.load(lab / "params.yaml"), yaml.load(task), small), lab / "params.yaml")

    for lead, language, text in steps:
        if language != "sh":
            (lab / re.search(r"Save this as `(.*?)`", lead)[1]).write_text(text)
            continue
        for line in text.splitlines():
            words = shlex.split(line, comments=True)[1:]
            printed[" ".join(words[:2])] = printed.get(" ".join(words[:2]), "") + run(*words, cwd=lab).out

    assert re.search(r"Overlap \(ours\) .*\d\.\d{3} ± \d\.\d{3}\D", printed["sweep idea"])
    assert list((lab / "reports/studies/idea/figures").glob("*.pdf"))
    effects = (lab / "reports/studies/parts/README.md").read_text()
    assert re.search(r"no-words × no-stems .* worse", effects)
    assert "Idle, alone and with any other factor: keep-case." in effects
    assert "overlap" in printed["errors idea"].lower()
    assert any(first in printed["errors idea"] for first, _, _ in jumbled(2))
    assert len(predictions(lab, "parts").query("split == 'test'")) == 8 * 3 * 200
