import shutil

import pytest

from mpsim.model.training.recipe import PAPER
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.core.validation import flatten
from mpsim.pipeline.core.yaml_reader import read_yaml
from mpsim.pipeline.papers import PAPERS
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.space import points
from mpsim.pipeline.sweep.study import InlineStudy, find_study, load_study
from mpsim.pipeline.sweep.summary import warnings
from mpsim.pipeline.trial.manifest import Range

GRID = "tasks: [sick]\ngrid: {train.epochs: [1, 2]}\n"
SEARCH = "tasks: [sick]\nbudget: {trials: 4}\nsearch: "
HUNDRED = list(range(1, 101))
OFF = {f"mpcnn.{name}_scale": 1.0 for name in ("horizontal", "cross_width", "block_b")}
OFF |= {"mpcnn.feature_centring": False, "mpcnn.feature_dropout": 0.0}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GRID + "seed: [1]", "unknown key 'seed'. Did you mean 'seeds'?"),
        (GRID + "seeds: [1, 1]", "1 is listed twice"),
        (GRID + "seeds: [-1]", "seeds.0"),
        (GRID + "format: 2", "format 2 needs a newer mpsim"),
        (GRID + "system: mpcn", "Did you mean 'mpcnn'?"),
        (GRID + "objective: pearsons", "Did you mean 'pearson'?"),
        (GRID + "objective: accuracy", "sick has no metric 'accuracy'"),
        (GRID + "pruning: {}", "'pruning' has no meaning beside 'grid'"),
        (GRID + "variants: {full: {}}", "and this has 2"),
        (GRID + "folds: 60", "too few for 60 folds"),
        (GRID + "resources: {gpu: 1}", "Did you mean 'gpus'?"),
        (GRID + "resources: {gpus: 2}", "resources.gpus"),
        (GRID + "set: {train.warmpu: 1}", "Did you mean 'warmup'?"),
        (GRID + "by_task: {sick: {}}", "'by_task' has no meaning beside 'grid'"),
        ("variants: {full: {}}\nby_task: {sik: {}}", "by_task: params.yaml has no task 'sik'. Did you mean 'sick'?"),
        ("variants: {full: {}}\nby_task: {sick: {train.epoch: 1}}", "Did you mean 'epochs'?"),
        (GRID + "extends: study.yaml", "leads back to this file"),
        (GRID + "extends: other.yaml", "there is no file"),
        (GRID + "requires: {download.source: sample}", 'download.source must be "sample", and is "public"'),
        (GRID + "requires: {download.sorce: sample}", "Did you mean 'download.source'?"),
        ("tasks: [sick]\ngrid: {embeddings.pos.dim: [5]}", "`dvc exp run -S embeddings.pos.dim=VALUE`"),
        (GRID + "grid: {}", "line 3"),
        ("tasks: [sick]", "and this has 0"),
        ("tasks: [sick]\ngrid: {}", "'grid' is empty"),
        ("grid: {train.epochs: [1]}", "a grid tunes one task"),
        ("tasks: [sik]\ngrid: {train.epochs: [1]}", "Did you mean 'sick'?"),
        ("tasks: [msrp]\ngrid: {train.epochs: [1]}", "no dev pairs to rank by. Add 'folds: 5'"),
        ("tasks: [sick]\ngrid: {mpcnn.max_windw: [1]}", "Did you mean 'max_window'?"),
        ("tasks: [sick]\ngrid: {train.epochs: []}", "train.epochs: the list is empty"),
        ("tasks: [sick]\ngrid: {train.epochs: [2, 2]}", "2 is listed twice"),
        ("tasks: [sick]\ngrid: {train.epochs: 3}", "A fixed value belongs under 'set'"),
        ("tasks: [sick]\ngrid: {train.epochs: {low: 1, high: 3}}", "a grid takes lists"),
        ("tasks: [sick]\ngrid: {mpcnn.holistic_filters: [5]}", "set infinite_window to 'separate'"),
        (f"tasks: [sick]\ngrid: {{train.epochs: {HUNDRED}, train.batch_size: {HUNDRED}}}", "10,001 trials, over"),
        (GRID + "folds: 1000000000000\nmax_trials: 9000000000000", "over 100,000 trials, the most"),
        ("tasks: [sick]\nsearch: {train.l2: [0, 1]}\nbudget: {minutes: 1}\nfolds: 5000", "5,001 trials, over"),
        ("tasks: [sick]\nsearch: {train.l2: {low: 0, high: 1e30, integer: true}}\nbudget: {trials: 1e9}", "over 100,"),
        ("tasks: [sick]\nsearch: {train.epochs: [1, 2]}", "a search needs a budget"),
        (SEARCH + "{train.l2: {low: 1e-2, high: 1e-4}}", "the range from 0.01 to 0.0001 is empty"),
        (SEARCH + "{train.l2: {low: 0, high: 1, log: true}}", "must start above 0"),
        (SEARCH + "{train.l2: {low: 0, hihg: 1}}", "Did you mean 'high'?"),
        (SEARCH + "{train.warmpu: {low: 0, high: 1}}", "Did you mean 'warmup'?"),
        (SEARCH + "{train.epochs: {low: 1.5, high: 4}}", "needs whole numbers"),
        (SEARCH + "{train.epochs: {low: 0, high: 4}}", "epochs must be at least 1"),
        (SEARCH + "{train.epochs: {low: 1, high: 1e19}}", "epochs must be at least 1 and at most 1,000,000"),
        ("tasks: [sick]\ngrid: {train.epochs: [1, 10000000000000000000]}", "at most 1,000,000"),
        (SEARCH + "{mpcnn.per_dimension_filters: {low: 1, high: 1e6}}", "GB of memory, and the limit is 32.0 GB"),
        ("variants: {full: {set: {mpcnn.per_dimension_filters: 1000000}}}", "GB of memory, and the limit is 32.0 GB"),
        ("variants: {full: {system: cosine, set: {train.epoch: 3}}}", "Did you mean 'epochs'?"),
        (GRID + "system: cosine", "unknown key 'train'"),
        (SEARCH + "{train.epochs: {low: 1, high: 4, step: 2}}", "steps of 2 from 1 don't end at 4"),
        (SEARCH + "{train.epochs: {low: 1, high: 4, step: 0.5}}", "needs a whole step"),
        (SEARCH + "{train.l2: {low: 1, high: 4, step: 1, log: true}}", "a log range takes no step"),
        (SEARCH + "{train.l2: {low: 0, high: 1, step: 0}}", "step: Input should be greater than 0"),
        (SEARCH + "{train.l2: {low: 0, high: 1, step: 1e-320}}", "don't end at 1"),
        (SEARCH + "{system: mpcnn}", "expected a list such as [mpcnn, cosine]"),
        (SEARCH + "{system: [mpcnn, cosin]}", "Did you mean 'cosine'?"),
        (SEARCH + "{system: {cosine: [1]}}", "cosine: expected settings"),
        (SEARCH + "{system: {cosine: {train.epochs: [1]}}}", "unknown key 'train'"),
        (SEARCH + "{system: [mpcnn, cosine], train.epoch: [1]}", "has a setting 'train.epoch'. Did you mean"),
        (SEARCH + "{system: [mpcnn]}\nsystem: cosine", "both at the top and under 'search'"),
        (SEARCH + "{train.l2: [0]}\nstart: [{train.epoch: 1}]", "start at epoch=1: unknown key 'train.epoch'"),
        (SEARCH + "{train.l2: [0]}\nstart: [{}, {system: mpcnn}]", "listed twice"),
        (SEARCH + "{train.l2: [0]}\nstart: [{mpcnn.inputs: [glov]}]", "Did you mean 'glove'?"),
        ("tasks: [sick]\nsearch: {system: [mpcnn, cosine]}\nstart: [{}]\nbudget: {trials: 1}", "over the budget of 1"),
        (GRID + "start: [{}]", "'start' has no meaning beside 'grid'"),
        (GRID + "tuning_seeds: []", "'tuning_seeds' is empty"),
        (
            GRID + "second_objective: pearson",
            "Use one of scored_pairs_per_second, model_bytes, train_seconds, spearman",
        ),
        (SEARCH + "{train.swap: {low: 0, high: 1}}", "takes no numbers"),
        (SEARCH + "{train.optimizer: [adam, sdg]}", "not 'sdg'"),
        ("variants: {full: {mpcnn.flatten: true}}", "unknown key 'variants.full.mpcnn.flatten'"),
        ("variants: {full: {set: {mpcnn.inputs: [glov]}}}", "Did you mean 'glove'?"),
        ("variants: {full: {tasks: [other]}}", "no variant applies"),
        ("variants: {full: {system: cosin}}", "Did you mean 'cosine'?"),
        ("tasks: [sick]\nskip_tasks: [sick]\nvariants: {full: {}}", "skip_tasks leaves no task"),
        ("tasks: [sick]\ngrid: [3]", "expected settings such as"),
        ("tasks: [sick]\ngrid: [{train.l2: 1}, {train: {l2: 1}}]", "is listed twice"),
        ("tasks: [sick]\ngrid: [{}, {train.l3: 1}]", "unknown key 'train.l3'"),
        ("baseline: smal\nvariants: {small: {}}", "baseline: no variant 'smal'. Did you mean 'small'?"),
        (GRID + "baseline: full", "'baseline' has no meaning beside 'grid'"),
        (GRID + "seeds: {sick: [1, 2]}", "a grid has one task, so 'seeds' is a list"),
        (GRID + "margin: 0.01", "'margin' has no meaning beside 'grid'"),
        ("seeds: {sik: [1]}\nvariants: {full: {}}", "seeds: params.yaml has no task 'sik'. Did you mean 'sick'?"),
        ("seeds: {sick: []}\nvariants: {full: {}}", "'seeds.sick' is empty"),
        ("seeds: {sick: [1, 1]}\nvariants: {full: {}}", "seeds.sick: 1 is listed twice"),
        ("seeds: {sick: [-1]}\nvariants: {full: {}}", "seeds.sick.0"),
        ("task_seeds: {sick: [1]}\nvariants: {full: {}}", "unknown key 'task_seeds'"),
        ("margin: 1\nvariants: {full: {}}", "A point of accuracy is 0.01"),
        ("margin: 1%\nvariants: {full: {}}", "margin: expected a number between 0 and 1, not '1%'"),
        ("margin: {sick: 0.01}\nvariants: {full: {}}", "changes are not judged in 'sick'"),
        ("seeds: []\nvariants: {full: {}}", "'seeds' is empty"),
    ],
)
def test_a_mistake_is_refused_with_its_file_and_remedy(prepared_lab, tmp_path, text, message):
    (path := tmp_path / "study.yaml").write_text(text)
    with pytest.raises(UserError) as refusal:
        Plan(prepared_lab.workspace, path).prepare().variant_jobs()
    assert str(path) in str(refusal.value)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"variants": {"full": {}}, "seeds": list(range(50_000))}, "seeds: 50,000 are listed, over the limit of 10,0"),
        ({"variants": dict.fromkeys(map(str, HUNDRED)), "seeds": list(range(5000))}, "over 100,000 trials"),
        ({"grid": {"train.l2": list(range(50_000))}}, "train.l2: 50,000 values are listed, over the limit of 1,000"),
        ({"grid": [{"train.l2": value} for value in range(1001)]}, "grid: 1,001 values are listed"),
        ({"grid": {f"key{number}": [1, 2] for number in range(2000)}}, "over 100,000 trials"),
    ],
)
def test_a_vast_study_is_refused_whatever_its_max_trials(prepared_lab, keys, message):
    with pytest.raises(UserError, match=message):
        Plan(prepared_lab.workspace, InlineStudy.of(keys | {"tasks": "sick", "max_trials": 10**9}, prepared_lab.root))


def test_a_setting_that_a_system_ignores_gets_a_warning_and_makes_no_other_trial(lab):
    variants = {"full": {}, "simple": {"system": "cosine"}}
    plain = Plan(lab.workspace, lab.study(variants=variants)).variant_jobs()
    plan = Plan(lab.workspace, study := lab.study(variants=variants, set={"train.epochs": 3}))
    assert warnings(plan) == [f"{study}: train has no effect: cosine reads only cosine, and ignores train.epochs."]
    own = {"flat": {"set": {"mpcnn": {"flatten": True, "horizontal_scale": 2}}}, "full": {}}
    assert warnings(Plan(lab.workspace, lab.study(variants=own, set={"mpcnn.cross_width_scale": 2}))) == [
        f"{study}: mpcnn.horizontal_scale has no effect: mpcnn, in the variant flat, has no Algorithm 1 here."
    ]
    plan = Plan(lab.workspace, lab.study(variants=variants, set={"train.epochs": 3}))
    assert [old.id == new.id for old, new in zip(plain, plan.variant_jobs(), strict=True)] == [False, True]
    rates = {"train.embedding_rate": [1, 2]}
    assert warnings(Plan(lab.workspace, lab.study(grid=rates))) == [
        f"{study}: train.embedding_rate has no effect: mpcnn does not update its word vectors here."
    ]
    assert not warnings(Plan(lab.workspace, lab.study(grid=rates | {"mpcnn.update_embeddings": [False, True]})))


def test_ranges_take_their_type_from_the_setting(lab):
    ranges = """
      mpcnn: {holistic_filters: {low: 2, high: 9}, dropout: {low: 0, high: 0.5}}
      train.l2: {low: 1e-4, high: 1, log: true}
      train.epochs: {low: 1, high: 3}"""
    study = lab.study(text="set: {mpcnn.infinite_window: separate}\n" + SEARCH + ranges)
    assert Plan(lab.workspace, study).space == {
        "mpcnn.holistic_filters": Range(low=2, high=9, integer=True),
        "mpcnn.dropout": Range(low=0, high=0.5),
        "train.l2": Range(low=0.0001, high=1, log=True),
        "train.epochs": Range(low=1, high=3, integer=True),
    }


def test_a_grid_may_list_its_points(lab):
    plan = Plan(lab.workspace, lab.study(grid=[{}, {"train": {"l2": 0.5}, "mpcnn.dropout": 0.25}]))
    settings = [plan.tuning_jobs(point)[0].trial.settings for point in points(plan.space)]
    assert [(each["train"]["l2"], each["mpcnn"]["dropout"]) for each in settings] == [(1e-4, 0), (0.5, 0.25)]


def test_a_variant_may_name_its_own_system(lab):
    variants = {"full": {}, "baseline": {"system": "cosine"}}
    plan = Plan(lab.workspace, lab.study(tasks=None, skip_tasks=["msrp", "msrvid", "absent"], variants=variants))
    entries = [job.entry for job in plan.variant_jobs()]
    assert [(entry.system, entry.task) for entry in entries] == [("mpcnn", "sick"), ("cosine", "sick")]


@pytest.fixture
def shipped(lab):
    """The shipped studies and settings, on toy pairs."""
    shutil.copytree(PACKAGE_ROOT / "sweeps", lab.workspace.studies)
    shutil.copy(PACKAGE_ROOT / "params.yaml", lab.workspace.params)
    return lab


def test_tables_has_the_papers_26_configurations(shipped):
    jobs = Plan(shipped.workspace, shipped.workspace.studies / "tables.yaml").variant_jobs()
    assert len({job.id for job in jobs}) == len(jobs) == 8 * 5 + 8 * 10 + 10 * 8
    assert {job.trial.task for job in jobs if job.variant in ("ablation-1", "ablation-2")} == {"msrp"}
    assert [job.variant for job in jobs if job.keeps_weights] == ["full"] * (5 + 10 + 8)
    assert all(job.trial.final and not job.prunable for job in jobs)


def test_the_three_ways_differ_in_the_optimiser_and_the_additions_alone(shipped):
    plans = {
        name: Plan(shipped.workspace, find_study(shipped.workspace, name))
        for name in ("tables", "paper-recipe", "additions")
    }
    ours, papers, added = (
        {(each.task, each.variant): flatten(each.settings) for each in plan.configurations} for plan in plans.values()
    )
    assert len(ours) == len(papers) == len(added) == 26
    for place, settings in ours.items():
        assert {key.partition(".")[0] for key in settings if settings[key] != papers[place][key]} == {"train"}
        assert {key: papers[place][f"train.{key}"] for key in PAPER} == PAPER
        assert {key for key in settings if settings[key] != added[place][key]} <= OFF.keys()
        assert {key: settings[key] for key in OFF} == OFF
    assert added["msrp", "full"]["mpcnn.feature_dropout"] > 0
    assert not [line for plan in plans.values() for line in warnings(plan) if "has no effect" in line]


def test_a_listed_study_goes_on_without_a_shipped_task_that_the_user_has_removed(shipped):
    params = read_yaml(shipped.workspace.params)
    del params["tasks"]["msrp"]
    shipped.prepare(**params)
    assert Plan(shipped.workspace, shipped.workspace.study_file("paper-recipe")).task_names == ("sick", "msrvid")
    with pytest.raises(UserError, match="has no task 'msrp'"):
        Plan(shipped.workspace, shipped.workspace.study_file("base-encoder"))


def test_a_tasks_own_settings_lie_under_those_of_the_whole_study(shipped):
    keys = {
        "tasks": ["sick", "msrvid"],
        "variants": {"full": {}},
        "by_task": {"sick": {"train": {"epochs": 2, "l2": 0.5}}},
    }
    plan = Plan(shipped.workspace, InlineStudy.of(keys | {"set": {"train.l2": 0.25}}, shipped.workspace.studies))
    found = {
        each.task: (each.settings["train"]["epochs"], each.settings["train"]["l2"]) for each in plan.configurations
    }
    assert found == {"sick": (2, 0.25), "msrvid": (12, 0.25)}


def test_each_study_that_chose_a_recipe_runs_by_its_name_and_is_known_to_the_report(shipped):
    files = sorted(shipped.workspace.studies.glob("recipes/*.yaml"))
    assert [find_study(shipped.workspace, file.stem) for file in files] == files
    assert {file.stem for file in files} == {name for paper in PAPERS for name in paper.recipes}
    assert all(load_study(file).seeds == () for file in files)  # so none scores test pairs


def test_a_study_that_extends_it_replaces_every_tasks_seeds(shipped):
    study = InlineStudy.of({"extends": "tables.yaml", "seeds": [7]}, shipped.workspace.studies)
    assert {job.trial.seed for job in Plan(shipped.workspace, study).variant_jobs()} == {7}


def test_a_studys_margin_reaches_its_manifest(shipped):
    study = InlineStudy.of({"tasks": "sick", "variants": {"full": {}}, "margin": 0.02}, shipped.workspace.studies)
    assert Schedule(Plan(shipped.workspace, study)).manifest().margin["pearson"] == 0.02


def test_tables_covers_a_users_own_task(lab, toy_task):
    lab.prepare(toy_task("tickets"))
    jobs = Plan(lab.workspace, PACKAGE_ROOT / "sweeps" / "tables.yaml").variant_jobs()
    assert [job.variant for job in jobs[::3]] == ["full", *(f"ablation-{number}" for number in range(3, 10))]


def test_faithful_needs_the_papers_vectors_and_uses_its_recipe(shipped):
    study = shipped.workspace.studies / "faithful.yaml"
    with pytest.raises(UserError, match=r"embeddings.glove must name a file.*\n.*embeddings.paragram must"):
        Plan(shipped.workspace, study)
    shipped.prepare(
        **read_yaml(shipped.workspace.params)
        | {"embeddings": {"glove": {"url": "stanford"}, "paragram": {"path": "x"}}}
    )
    jobs = Plan(shipped.workspace, study).variant_jobs()
    assert len({(job.trial.task, job.variant) for job in jobs}) == 26
    assert {(job.trial.settings["train"]["optimizer"], job.trial.settings["train"]["batch_size"]) for job in jobs} == {
        ("sgd", 1)
    }


@pytest.mark.parametrize("name", ["sick-grid", "sick-search", "sick-large", "msrvid-large", "msrp-large"])
def test_shipped_tuning_studies_never_see_test_pairs(shipped, name):
    plan = Plan(shipped.workspace, shipped.workspace.studies / f"{name}.yaml")
    assert list(plan.space)[:3] == ["mpcnn.max_window", "mpcnn.holistic_filters", "mpcnn.per_dimension_filters"]
    assert plan.study.folds == (None if name.startswith("sick") else 5)
    assert {"test" in job.trial.inputs or job.trial.final for job in plan.extreme_jobs} == {False}
