"""Sweeps whose trials run in the caller's own process."""


def test_a_grid_runs_and_keeps_its_winners_weights(lab):
    schedule = lab.run(lab.study(grid={"train.learning_rate": [1e-3, 1e30]}))
    assert [record.result.outcome for record in schedule.records.values()] == ["finished", "diverged", "finished"]
    assert [folder.name for folder in lab.workspace.weights.iterdir()] == [lab.manifest().entries[-1].trial_id]
