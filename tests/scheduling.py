"""Run a schedule with invented results in place of training."""

import math

import made_up

from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.trial.result import Cost, TrialResult

RATES = {"train.learning_rate": {"low": 1e-5, "high": 1, "log": True}}


def peaked(job):
    """Best at a learning rate of 0.01."""
    return 1 - abs(math.log10(job.trial.settings["train"]["learning_rate"]) + 2) / 4


def schedule_of(lab, **keys):
    return Schedule(Plan(lab.workspace, lab.study(**keys)))


def work(schedule, score=peaked, outcome=lambda job: "finished", limit=None, slots=1):
    """Play the part of Ray. Returns the jobs that ran. A model is the larger the more epochs it is set to."""
    ran = []
    schedule.record_time()
    running = []
    while True:
        while len(running) < slots and len(ran) != limit and schedule.has_next():
            ran.append(schedule.start_next())
            running.append(ran[-1])
        if not running:
            return ran
        job = running.pop(0)
        result = {"outcome": outcome(job), "curve": [], "seconds": 2.5}
        for epoch in (1, 2, 3):
            result["curve"].append({"epoch": epoch, "dev_pearson": score(job)})
            if schedule.should_prune(job, result["curve"][-1]) and epoch < 3:
                result["outcome"] = "pruned"
                break
        if result["outcome"] == "finished":
            result["metrics"] = {"dev": {"pearson": score(job), "mse": score(job)}, "test": {"pearson": -score(job)}}
            size = job.trial.settings.get("train", {}).get("epochs", 0)
            result["cost"] = Cost(train_seconds=1, scored_pairs_per_second=1, model_bytes=size)
        schedule.complete(
            job, made_up.record().model_copy(update={"trial": job.trial, "result": TrialResult(**result)})
        )
