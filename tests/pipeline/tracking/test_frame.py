from made_up import entry, manifest, record

from mpsim.pipeline.tracking.frame import recorded_frame

FIXED = ["trial_id", "study", "system", "task", "variant", "seed", "fold", "final", "outcome", "seconds"]
FIXED += ["in_manifest", "current", "code"]


def test_each_recorded_entry_has_a_row_with_its_settings_and_metrics():
    winner = record(0.8, seed=1, settings={"window": 3, "inputs": ["glove"], "flat": True})
    pruned = record(final=False, outcome="pruned", fold=0, settings={"window": 2})
    lost = record(seed=7, final=False)
    hunt = manifest("hunt", [entry(pruned, "hunt"), entry(lost, "hunt", {"model.window": 5}), entry(winner, "hunt")])
    records = {one.trial.id: one for one in (winner, pruned)}
    frame = recorded_frame([hunt], records, members={"later": {winner.trial.id: "full"}})

    assert list(frame)[:14] == [*FIXED, "train.recipe"]
    assert frame.trial_id.tolist() == [one.trial.id for one in (pruned, winner, winner)]
    assert frame.study.tolist() == ["hunt", "hunt", "later"]
    assert (frame.in_manifest.tolist(), frame.current.all()) == ([True, True, False], True)
    assert frame.outcome.tolist() == ["pruned", "finished", "finished"]
    assert frame.fold.fillna(0).tolist() == [1, 0, 0]
    assert frame["model.window"].tolist() == [2, 3, 3]
    assert frame.loc[1, ["model.inputs", "dev_pearson", "seconds"]].tolist() == [["glove"], 0.8, 12.5]
    assert frame.test_mse.isna().tolist() == [True, False, False]
    dtypes = frame.dtypes[["train.epochs", "model.flat", "train.recipe", "test_mse", "final"]]
    assert list(map(str, dtypes)) == ["Int64", "boolean", "str", "float64", "bool"]


def test_a_frame_without_trials_has_the_fixed_columns():
    frame = recorded_frame([], {}, {})
    assert (list(frame), len(frame)) == (FIXED, 0)
