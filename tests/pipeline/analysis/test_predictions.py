import shutil
from dataclasses import replace

import made_up
import numpy as np
import pytest

import mpsim
from mpsim.pipeline.api.child import without_child
from mpsim.pipeline.data.pairs import Pairs
from mpsim.pipeline.data.task import save_splits
from mpsim.pipeline.papers import PAPERS
from mpsim.pipeline.report.build import build_report

COLUMNS = ["task", "split", "a", "b", "label", "variant", "seed", "score"]


def predictions(*arguments):
    with without_child():
        return mpsim.predictions(*arguments)


def rows(name, labels):
    pairs = [[f"The {name} question {n}?", f"It's {name} answer {n}.", label] for n, label in enumerate(labels)]
    return [["a", "b", "label"], *pairs]


def prepare(desk, labels=(0.5, 4.0, 2.5)):
    for split in ("train", "dev", "test"):
        desk.write(f"{split}.csv", rows(split, labels))
    desk.prepare(dev="dev.csv")


def shifted(desk, by, seed=1):
    return desk.record(lambda pairs: pairs.gold + by + seed / 100, seed, by=by)


@pytest.mark.parametrize("where", ["here", "clone", "imported"])
def test_each_pair_of_each_final_trial_has_a_row(desk, where):
    prepare(desk)
    on_a_fold = made_up.record(task="mine", final=False, fold=0)
    failed = shifted(desk, 0, 3).model_copy(update={"result": made_up.record(outcome="diverged").result})
    desk.study(where=where, full=[on_a_fold, shifted(desk, 0), shifted(desk, 0, 2), failed], more=[shifted(desk, 0.1)])
    frame = predictions(desk.root, "study")
    assert list(frame.columns) == COLUMNS
    assert frame.to_numpy().tolist() == [
        ["mine", split, a, b, label, variant, seed, label + by + seed / 100]
        for split in ("dev", "test")
        for variant, by, seed in [("full", 0, 1), ("full", 0, 2), ("more", 0.1, 1)]
        for a, b, label in rows(split, (0.5, 4.0, 2.5))[1:]
    ]


def test_a_binary_task_has_each_trials_threshold_and_test_pairs_their_tracks(desk):
    for name in ("train", "news", "chat"):
        desk.write(f"{name}.csv", rows(name, [0, 1, 1]))
    desk.prepare(test={"news": "news.csv", "chat": "chat.csv"}, holdout=0)
    desk.study(full=[desk.record(lambda pairs: pairs.gold / 2, seed, threshold=seed / 10) for seed in (1, 2)])
    frame = predictions()
    assert list(frame.columns) == [*COLUMNS, "threshold", "track"]
    assert frame["threshold"].tolist() == [0.1] * 6 + [0.2] * 6
    assert frame["track"].tolist() == [text.split()[1] for text in frame["a"]]


def test_classes_are_given_by_name(desk):
    prepare(desk, ["red", "green", "blue"] * 2)
    desk.study(full=[desk.record(lambda pairs: [[0.2, 0.5, 0.3]] * 5 + [[0.6, 0.1, 0.3]])])
    frame = predictions().query("split == 'test'")
    assert frame["label"].tolist() == ["red", "green", "blue"] * 2
    assert frame["score"].tolist() == ["green"] * 5 + ["blue"]


def test_studies_share_a_name_only_for_the_same_thing_and_outdated_trials_stay_out(desk):
    prepare(desk)
    desk.study("one", full=[shifted(desk, 0.7)])  # which the next sweep outdates
    desk.study("one", full=[shifted(desk, 0)], idea=[shifted(desk, 0.1)])
    desk.study("two", "clone", full=[shifted(desk, 0), shifted(desk, 0, 2)], idea=[shifted(desk, 0.2, 2)])
    frame = predictions().query("split == 'test' and label == 4")
    found = sorted(zip(frame["variant"], frame["seed"], frame["score"].round(2), strict=True))
    assert found == [("full", 1, 4.01), ("full", 2, 4.02), ("one/idea", 1, 4.11), ("two/idea", 2, 4.22)]
    assert set(predictions(".", "two")["variant"]) == {"full", "idea"}


def test_scores_never_stand_beside_other_pairs(desk, caplog):
    prepare(desk)
    desk.study(full=[shifted(desk, 0)])
    save_splits(replace(desk.task, test=desk.task.test.take([1, 0, 2])), desk.workspace.prepared / "mine")
    assert set(predictions()["split"]) == {"dev"}
    assert "The test pairs of task 'mine' have changed since study 'study' ran" in caplog.text
    shutil.rmtree(desk.workspace.prepared)
    with pytest.raises(mpsim.UserError, match="mpsim preprocess mine"):
        predictions()


def test_no_trials_give_an_empty_frame_and_an_unknown_study_is_refused(desk):
    prepare(desk)
    empty = predictions()
    desk.study(full=[shifted(desk, 0)])
    assert empty.empty
    assert empty.dtypes.equals(predictions().dtypes)
    with pytest.raises(mpsim.UserError, match="Did you mean 'study'"):
        predictions(".", "studi")


def test_a_sweeps_predictions_give_its_scores_and_its_pairs_stay_private(lab, toy_task, blank_figures):
    def marked(pairs):
        a, b = ([one._replace(text=f"{one.text} classified") for one in side] for side in (pairs.a, pairs.b))
        return Pairs(a, b, 0.9 * pairs.gold + 0.123456789)

    toy = toy_task("mine")
    lab.prepare(replace(toy, train=marked(toy.train), dev=marked(toy.dev), test=marked(toy.test)))
    variants = {"full": {"system": "cosine"}, "other": {"system": "cosine", "set": {"cosine.inputs": ["learned"]}}}
    schedule = lab.run(lab.study(tasks=["mine"], variants=variants, seeds=[1]))
    build_report(lab.workspace, PAPERS)

    frame = mpsim.predictions(lab.root).query("split == 'test' and variant == 'full'")
    recorded = schedule.records[lab.manifest().entries[0].trial_id].result.metrics["test"]["mse"]
    assert np.mean((frame["score"] - frame["label"]) ** 2) == pytest.approx(recorded)
    assert frame["a"].str.endswith("classified").all()

    shared = [lab.root / "mlflow.db", *(lab.root / "mlartifacts").rglob("*"), *lab.workspace.reports.rglob("*")]
    content = b"".join(path.read_bytes() for path in shared if path.is_file())
    assert str(frame["score"].iloc[0]).encode() in content
    secrets = ["classified", " ".join(toy.test.a[0].words), *(str(label)[:10] for label in set(frame["label"]))]
    assert [secret for secret in secrets if secret.encode() in content] == []
