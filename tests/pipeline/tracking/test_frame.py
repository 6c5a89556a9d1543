import subprocess
import sys

from made_up import entry, manifest, record

from mpsim.pipeline.tracking.frame import trials_frame

FIXED = ["trial_id", "study", "system", "task", "variant", "seed", "fold", "final", "outcome", "seconds"]


def test_each_entry_has_a_row_with_its_settings_and_metrics():
    winner = record(0.8, seed=1, settings={"window": 3, "inputs": ["glove"], "flat": True})
    pruned = record(final=False, outcome="pruned", fold=0, settings={"window": 2})
    lost = record(seed=7, final=False)
    hunt = manifest("hunt", [entry(pruned, "hunt"), entry(lost, "hunt", {"model.window": 5}), entry(winner, "hunt")])
    frame = trials_frame(
        {"hunt": hunt.entries, "again": [entry(winner)]}, {one.trial.id: one for one in (winner, pruned)}
    )

    assert list(frame)[:12] == [*FIXED, "train.recipe", "train.epochs"]
    assert frame.trial_id.tolist() == [one.trial.id for one in (pruned, lost, winner, winner)]
    assert frame.study.tolist() == ["hunt", "hunt", "hunt", "again"]
    assert frame.outcome.fillna("none").tolist() == ["pruned", "none", "finished", "finished"]
    assert frame.fold.fillna(0).tolist() == [1, 0, 0, 0]
    assert frame["model.window"].tolist() == [2, 5, 3, 3]
    assert frame.loc[2, ["model.inputs", "dev_pearson", "seconds"]].tolist() == [["glove"], 0.8, 12.5]
    assert frame.test_mse.isna().tolist() == [True, True, False, False]
    dtypes = frame.dtypes[["train.epochs", "model.flat", "train.recipe", "test_mse", "final"]]
    assert list(map(str, dtypes)) == ["Int64", "boolean", "str", "float64", "bool"]


def test_a_frame_without_trials_has_the_fixed_columns():
    frame = trials_frame({}, {})
    assert (list(frame), len(frame)) == (FIXED, 0)


def test_importing_it_leaves_pandas_alone():
    check = "import sys, mpsim.pipeline.tracking.frame; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
