import made_up

from mpsim.pipeline.sweep import summary
from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.sweep.summary import best_trial
from mpsim.pipeline.trial.result import Cost


def test_a_ranking_over_systems_shows_each_ones_settings_and_the_pareto_front(lab, monkeypatch):
    monkeypatch.setattr(summary, "_TOP", 2)
    grid = {"system": {"mpcnn": {"train.epochs": [1, 2, 3]}, "cosine": {}}}
    schedule = Schedule(Plan(lab.workspace, lab.study(grid=grid, second_objective="model_bytes", seeds=[])))
    monkeypatch.setattr(schedule, "_store", lambda *_: None)
    while schedule.has_next():
        job = schedule.start_next()
        epochs = job.point.get("train.epochs", 0)
        record = made_up.record(0.5 + epochs / 10)
        cost = Cost(train_seconds=1, scored_pairs_per_second=1, model_bytes=9000 if epochs else 100)
        result = record.result.model_copy(update={"cost": cost})
        schedule.complete(job, record.model_copy(update={"result": result}))
    assert [line.split()[:-1] for line in summary.results(schedule).splitlines()] == [
        ["rank", "dev", "pearson", "model_bytes", "Pareto", "front", "system", "train.epochs"],
        ["1", "0.8000", "9,000", "yes", "mpcnn", "3"],
        ["2", "0.7000", "9,000", "mpcnn", "2"],
        ["4", "0.5000", "100", "yes", "cosine", "-"],
    ]
    assert best_trial(schedule)[1] == {"system": "mpcnn", "train.epochs": 3}
