"""Studies of factors, from the file to the report, on a system with planted components."""

import pytest

from mpsim import run_study
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.papers import PAPERS
from mpsim.pipeline.report.build import build_report
from mpsim.pipeline.sweep import summary
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.study import Part

PLANTED = '''
from mpsim.systems import MeasureSystem, Section


class Parts(Section):
    words: bool = True
    numbers: bool = True
    length: bool = True


class Planted(MeasureSystem):
    """Words and their numbers tell the same, and the length next to nothing."""

    class Settings(Section):
        parts: Parts = Parts()

    def similarities(self, pairs, tables, runtime):
        parts = self.settings.parts

        def similarity(a, b):
            words = len(set(a.words) & set(b.words)) / 5
            numbers = len({word[1:] for word in a.words} & {word[1:] for word in b.words}) / 5
            first = 0.1 * (a.words[0] == b.words[0])
            return first + 0.8 * max(parts.words * words, parts.numbers * numbers) + parts.length * len(a.text) / 1e5

        return map(similarity, pairs.a, pairs.b)
'''
FEATURELESS = """
import torch

from mpsim.systems import NetworkSystem, Section


class Uses(Section):
    sum: bool = True
    product: bool = True


class Featureless(NetworkSystem):
    class Settings(NetworkSystem.Settings):
        uses: Uses = Uses()

    def network(self, dim, target, device):
        return torch.nn.Linear(dim // (self.settings.uses.sum + self.settings.uses.product), 1)
"""
REMOVALS = {f"no-{part}": {"set": {f"parts.{part}": False}} for part in ("words", "numbers", "length")}
WINDOW, FILTERS = {"set": {"mpcnn.max_window": 1}}, {"set": {"mpcnn.per_dimension_filters": 0}}


@pytest.fixture
def planted(lab):
    (lab.root / "planted.py").write_text(PLANTED)
    return lab


def run(lab, name, **keys):
    keys = {"tasks": ["sick"], "system": "planted.py", "seeds": [1, 2, 3]} | keys
    return run_study(keys, workspace=lab.root, name=name, in_process=True)


@pytest.mark.usefixtures("blank_figures")
def test_factors_find_the_redundant_components_that_leaving_one_out_misses(planted):
    one_out = run(planted, "one-out", variants={"full": {}, **REMOVALS})
    assert set(one_out.changes.verdict) <= {"identical to the baseline", "negligible"}
    assert one_out.effects.empty

    result = run(planted, "factorial", factors=REMOVALS)
    assert "Idle, alone and with any other factor: no-length." in " ".join(result.summary.split())
    assert list(result.effects) == ["task", "term", "effect", "low", "high", "verdict"]
    effects = result.effects.set_index("term")
    assert effects.verdict.to_dict() == {
        "no-words": "worse",
        "no-numbers": "worse",
        "no-length": "negligible",
        "no-words:no-numbers": "worse",
        "no-words:no-length": "negligible",
        "no-numbers:no-length": "negligible",
    }
    scores = result.trials.groupby("variant").test_pearson.mean()
    applied = scores.index.str.contains("no-words")
    assert effects.effect["no-words"] == pytest.approx(scores[applied].mean() - scores[~applied].mean())
    assert (effects.low <= effects.effect).all()
    assert (effects.effect <= effects.high).all()

    build_report(planted.workspace, PAPERS)
    page = (planted.workspace.reports / "studies/factorial/README.md").read_text()
    assert "Idle, alone and with any other factor: no-length." in page
    assert "stand in for each other" in page
    assert "The simplest combination that stays within the margin is no-words + no-length." in page
    assert (planted.workspace.reports / "studies/factorial/figures/effects.svg").exists()


@pytest.mark.usefixtures("blank_figures")
def test_folds_choose_where_there_are_no_dev_pairs_and_parts_keep_them(planted):
    factors = {name: REMOVALS[name] for name in ("no-words", "no-numbers")}
    study = planted.study(tasks=["sick", "msrvid"], system="planted.py", factors=factors, folds=2)
    planted.run(study, part=Part(tasks=("msrvid",)))
    planted.run(study, part=Part(tasks=("sick",), variants=("full", "no-words")))
    folds = [entry for entry in planted.manifest().entries if not entry.final]
    assert [entry.task for entry in folds] == ["msrvid"] * 8

    text = build_report(planted.workspace, PAPERS).text
    assert "On the folds" in text
    assert "SICK has no effects yet" in text


def test_a_combination_whose_network_cannot_be_built_is_refused_before_anything_runs(lab):
    (lab.root / "net.py").write_text(FEATURELESS)
    factors = {f"no-{name}": {"set": {f"uses.{name}": False}} for name in ("sum", "product")}
    with pytest.raises(UserError, match=r"(?s)no-sum\+no-product on sick: the network can't be built.*ZeroDivision"):
        lab.run(lab.study(system="net.py", factors=factors))
    assert not lab.records()


def test_a_fraction_is_announced_and_a_setting_that_some_combination_reads_gets_no_warning(lab):
    factors = {"narrow": WINDOW, "plain": FILTERS, "h": {"set": {"mpcnn.horizontal": False}}}
    keys = {"factors": factors, "set": {"mpcnn.horizontal_scale": 2, "mpcnn.pos_scale": 2}}
    plan = Plan(lab.workspace, lab.study(**keys, combinations=4))
    assert summary.choices(plan)[0].startswith("A balanced 4 of the 8 combinations run.")
    assert [line.split()[1] for line in summary.warnings(plan)] == ["mpcnn.pos_scale"]
    assert summary.choices(Plan(lab.workspace, lab.study(**keys))) == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {
                "factors": {
                    "narrow": WINDOW,
                    "h": {"set": {"mpcnn.horizontal": False}},
                    "v": {"set": {"mpcnn.vertical": False}},
                }
            },
            r"variant h\+v on sick: .*nothing would compare",
        ),
        (
            {"factors": {"a": WINDOW, "b": {"set": {"mpcnn": {"max_window": 2}}}}},
            "'a' and 'b' both set mpcnn.max_window",
        ),
        ({"factors": {"a": {"set": {"mpcnn.max_windw": 1}}}}, "variant a on sick: .*Did you mean 'max_window'"),
        ({"factors": {"a": {"set": {}}}}, "'a' sets nothing"),
        ({"factors": {"a": {"mpcnn.max_window": 1}}}, "'factors.a.set' is missing"),
        ({"factors": {"a+b": WINDOW}}, "can't name a factor"),
        ({"factors": {"full": WINDOW}}, "can't name a factor"),
        ({"factors": {}}, "'factors' is empty"),
        ({"factors": dict.fromkeys("abcdefghijklmnop", WINDOW)}, "over the limit of 15"),
        ({"factors": {"a": WINDOW, "b": FILTERS}, "combinations": 3}, "can't have 3. Use one of 4"),
        ({"factors": {"a": WINDOW}, "variants": {"full": {}}}, "and this has 2"),
        ({"factors": {"a": WINDOW}, "baseline": "a"}, "'baseline' has no meaning beside 'factors'"),
        ({"factors": {"a": WINDOW}, "objective": "mse"}, "Write 'metric'"),
        ({"factors": {"a": WINDOW}, "metric": "spearmann"}, "Did you mean 'spearman'"),
        ({"factors": {"a": WINDOW}, "metric": "f1"}, "no task of this study has 'f1'"),
        ({"factors": {"narrow": WINDOW}, "labels": {"narow": "x"}}, "Did you mean 'narrow'"),
        ({"factors": {"a": WINDOW}, "tasks": ["msrvid"], "folds": 40}, "too few for 40 folds"),
        ({"factors": {"a": WINDOW, "b": FILTERS}, "seeds": [1, 2, 3], "max_trials": 11}, "has 12 trials"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(lab, keys, message):
    with pytest.raises(UserError, match=message):
        Plan(lab.workspace, lab.study(**keys)).check_data()
