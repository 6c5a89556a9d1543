"""Run a schedule with invented results in place of training."""

import math

import made_up

from mpsim.pipeline.sweep.plan import Plan
from mpsim.pipeline.sweep.schedule import Schedule
from mpsim.pipeline.trial.result import TrialResult

RATES = {"train.learning_rate": {"low": 1e-5, "high": 1, "log": True}}


def peaked(job):
    """Best at a learning rate of 0.01."""
    return 1 - abs(math.log10(job.trial.settings["train"]["learning_rate"]) + 2) / 4


def schedule_of(lab, **keys):
    return Schedule(Plan(lab.workspace, lab.study(**keys)))


def work(schedule, score=peaked, outcome=lambda job: "finished", limit=None):
    """Play the part of Ray, one trial at a time. Returns the jobs that ran."""
    ran = []
    schedule.record_time()
    while len(ran) != limit and schedule.has_next():
        ran.append(job := schedule.start_next())
        result = {"outcome": outcome(job), "curve": [], "metrics": {}}
        for epoch in (1, 2, 3):
            result["curve"].append({"epoch": epoch, "dev_pearson": score(job)})
            if schedule.should_prune(job, result["curve"][-1]) and epoch < 3:
                result["outcome"] = "pruned"
                break
        if result["outcome"] == "finished":
            result["metrics"] = {"dev": {"pearson": score(job), "mse": score(job)}, "test": {"pearson": -score(job)}}
        schedule.complete(
            job, made_up.record().model_copy(update={"trial": job.trial, "result": TrialResult(**result)})
        )
    return ran
