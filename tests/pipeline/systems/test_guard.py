"""The guard around a system: what it is given, what it may return, its randomness, and its saved files."""

import os
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from textwrap import dedent, indent

import numpy as np
import pytest
import torch
from own_pairs import overlapping, questions, write_vectors
from tiny_encoder import tiny_encoder

from mpsim import UserError, load, train
from mpsim.pipeline.data.task import Fold
from mpsim.pipeline.systems.interface import Runtime
from mpsim.pipeline.systems.registry import find_system
from mpsim.pipeline.trial.run import run_trial
from mpsim.pipeline.trial.trial import plan_trial
from mpsim.pipeline.workspace.params import load_params

ROWS = overlapping(80, seed=0)
PAIRS = [row[:2] for row in ROWS]
FOLD = Fold(index=0, count=3)
HEAD = """
import pickle, random, sys
import numpy as np, torch
from mpsim.nn import Network
from mpsim.systems import *

def shared(pairs):
    return np.array([len(set(a.words) & set(b.words)) for a, b in zip(pairs.a, pairs.b)], float)
"""
BASES = {
    "plain": """
class Base(System):
    def fit(self, training, runtime): return self
    def predict(self, pairs, tables): return shared(pairs)
    def save(self, folder): pass
    def load(self, folder, target, runtime): return self
class Own(Base):
""",
    "measure": """
class Base(MeasureSystem):
    def similarities(self, pairs, tables, runtime): return shared(pairs)
class Own(Base):
""",
    "network": """
class OwnSystem(NetworkSystem):
    def network(self, dim, target, device): return Own(dim, target)
class Base(Network):
    def __init__(self, dim, target):
        super().__init__()
        self.output = torch.nn.Linear(dim, self.loss(target).outputs)
        self.make(dim)
    def make(self, dim): pass
    def alter(self, features): return features
    def forward(self, batch):
        means = batch.words().sum(1) / batch.lengths[:, None]
        return self.output(self.alter((means[batch.first] - means[batch.second]).abs()))
class Own(Base):
""",
}
NOISE = "np.random.rand() + random.random() + torch.rand(()).item()"
SMALL = {
    "mpcnn": {"mpcnn.per_dimension_filters": 2, "mpcnn.hidden_units": 8, "mpcnn.dropout": 0.3, "train.epochs": 3},
    "twin_rnn": {"twin_rnn.hidden_units": 4, "twin_rnn.dev_pairs": 9, "train.epochs": 2},
    "doc2vec_mlp": {"doc2vec_mlp.dim": 4, "doc2vec_mlp.doc2vec_epochs": 2, "train.epochs": 2},
}
ON_AN_ENCODER = {
    "cosine": {"cosine.inputs": ["encoder"]},
    "cross_encoder": {"train.epochs": 1, "cross_encoder.dropout": True},
    "bi_encoder": {"train.epochs": 1},
}


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def own(tmp_path):
    """Write a system that overrides some methods of one of the BASES."""

    def write(base, methods="pass", top=""):
        (file := tmp_path / "idea.py").write_text(HEAD + top + BASES[base] + indent(dedent(methods), "    "))
        return file

    return write


@pytest.fixture
def vectors(tmp_path):
    """Settings that name some vectors, and a rate at which a small network learns from them."""
    return {"embeddings.glove.path": write_vectors(tmp_path / "vectors.txt"), "train.learning_rate": 0.03}


def run(system, task, settings=None, seed=1, runtime=None, **options):
    spec = find_system(system) if isinstance(system, str) else find_system(system.name, system.parent)
    trial = plan_trial(spec, load_params(None).settings(spec, task.name, settings), task, seed=seed, **options)
    return run_trial(spec.build(trial.settings), trial, task, runtime or Runtime(), raising=True)


def generators():
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
        torch.get_rng_state().tolist(),
    )


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize(("base", "method"), [("plain", "predict"), ("measure", "similarities")])
def test_scored_pairs_carry_no_labels(own, toy_task, base, method, binary):
    file = own(base, f"def {method}(self, pairs, *_): return shared(pairs) if pairs.labels is None else 1 / 0")
    assert set(run(file, toy_task(binary=binary), final=True)[0].metrics) == {"dev", "test"}
    with pytest.raises(UserError, match=f"`{method}` must give a number a pair, and gave None"):
        run(own(base, f"def {method}(self, pairs, *_): return pairs.labels"), toy_task(binary=binary))


@pytest.mark.parametrize(("base", "method"), [("plain", "predict"), ("measure", "similarities")])
def test_the_order_of_the_pairs_gives_no_label_away(own, toy_task, base, method):
    task, file = toy_task(), own(base, f"def {method}(self, pairs, *_): return np.arange(len(pairs)) / 20")
    by_label = replace(task, test=task.train.take(np.argsort(task.train.gold)))
    result, _ = run(file, by_label, final=True)
    assert abs(result.metrics["test"]["pearson"]) < 0.3
    if base == "measure":  # its line is flat, so the training pairs told it nothing either
        assert np.ptp(result.predictions["test"]) < 2


def test_a_ranking_keeps_its_groups_together_and_hides_that_the_right_answer_comes_first(own):
    import pandas as pd

    methods = """
    def predict(self, pairs, tables):
        assert pairs.groups is None or list(pairs.groups) == sorted(pairs.groups)
        return -np.arange(len(pairs))
    """
    frames = [pd.DataFrame(questions(40, seed), columns=["group", "a", "b", "label"]) for seed in range(2)]
    model = train(frames[0], test=frames[1], system=own("plain", methods), group_column="group")
    assert model.metrics["test"]["map"] < 0.7


@pytest.mark.parametrize("split", ["train", "dev"])
def test_fit_cannot_alter_the_tasks_pairs(own, toy_task, split):
    task = toy_task()
    with pytest.raises(ValueError, match="read-only"):
        run(own("plain", f"def fit(self, training, runtime): training.{split}.labels[:] = 0"), task)
    run(own("plain", f"def fit(self, training, runtime): training.{split}.a.reverse(); return self"), task)
    assert task.splits[split].a == toy_task().splits[split].a


@pytest.mark.parametrize("dev", [False, True])
def test_fit_never_gets_the_fold_and_the_runner_measures_its_curve(own, toy_task, dev):
    methods = """
    def fit(self, training, runtime):
        self.dev = training.dev
        runtime.on_epoch({"epoch": 1}, self)
        return self
    """
    result, fitted = run(own("plain", methods), task := toy_task(dev=dev), fold=FOLD)
    assert (fitted.model.dev and fitted.model.dev.a) == (task.dev and task.dev.a)
    assert result.curve[0]["dev_pearson"] == result.metrics["dev"]["pearson"]
    assert len(result.predictions["dev"]) == len(task.split(FOLD)[1])


@pytest.mark.parametrize("name", SMALL)
def test_a_networks_curve_on_a_fold_is_what_it_would_measure_itself(toy_task, name):
    task = toy_task()
    result, _ = run(name, task, SMALL[name], fold=FOLD)
    train_pairs, fold = task.split(FOLD)
    choosing, _ = run(name, replace(task, train=train_pairs, dev=fold), SMALL[name] | {"train.keep": "best"})
    assert result.curve == [pytest.approx(point, abs=1e-6) for point in choosing.curve]
    assert "dev_pearson" in result.curve[0]


@pytest.mark.parametrize(("base", "method"), [("plain", "predict"), ("measure", "similarities")])
@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ("None", "gave None"),
        ("0.5", r"the shape \(\d+,\), and it gave the shape \(\)"),
        ("np.eye(len(pairs))", r"the shape \((\d+),\), and it gave the shape \(\1, \1\)"),
        ("shared(pairs)[:, None]", r"the shape \((\d+),\), and it gave the shape \(\1, 1\)"),
        ("[None] * len(pairs)", r"gave \[None"),
        ("['1'] * len(pairs)", r"gave \['1'"),
        ("[[1], [1, 2]]", r"gave \[\[1\]"),
        ("dict(enumerate(shared(pairs)))", "gave {0"),
        ("torch.ones(len(pairs), requires_grad=True)", "requires grad"),
    ],
)
def test_what_is_not_a_number_a_pair_is_refused(own, toy_task, base, method, returned, message):
    with pytest.raises(UserError, match=f"(?s)`{method}` must give.*{message}"):
        run(own(base, f"def {method}(self, pairs, *_): return {returned}"), toy_task(binary=True))


@pytest.mark.parametrize("returned", ["iter(shared(pairs))", "torch.tensor(shared(pairs))", "tuple(shared(pairs))"])
def test_any_sequence_of_numbers_will_do(own, toy_task, returned):
    task, file = toy_task(), own("plain", f"def predict(self, pairs, tables): return {returned}")
    expected = [len(set(a.words) & set(b.words)) for a, b in zip(task.dev.a, task.dev.b, strict=True)]
    assert run(file, task)[0].predictions["dev"] == expected


@pytest.mark.parametrize(("cut", "shape"), [("[:, :1]", "64, 1"), ("[:, 0]", "64,"), ("[:1]", "1, 6")])
def test_a_networks_output_of_another_shape_is_refused_with_both_shapes(own, toy_task, cut, shape):
    with pytest.raises(UserError, match=rf"the shape \(64, 6\), and it gave the shape \({shape}\)"):
        run(own("network", f"def forward(self, batch): return super().forward(batch){cut}"), toy_task())


@pytest.mark.parametrize("method", ["fit", "predict", "save", "load", "needs", "__init__", "estimated_bytes", None])
def test_an_exit_is_an_error(own, tmp_path, method):
    file = own("plain", f"def {method}(self, *_): sys.exit(0)" if method else "sys.exit(0)")
    with pytest.raises(UserError, match=r"sys\.exit\(0\)"):
        train(ROWS, system=file, out="model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("method", ["similarities", "estimated_bytes", "kernels"])
def test_an_exit_fails_a_sweep(own, lab, caplog, method):
    file = own("measure", f"def {method}(self, *_): sys.exit(0)")
    with pytest.raises(UserError) as raised:
        lab.run(lab.study(variants={"full": {"system": str(file)}}, seeds=[1]))
    assert "sys.exit(0)" in f"{raised.value} {caplog.text}"


@pytest.mark.parametrize(
    ("base", "methods"),
    [
        (
            "plain",
            f"def fit(self, *_): self.x = {NOISE}; return self\ndef predict(self, p, _): return shared(p) + self.x",
        ),
        ("plain", f"def predict(self, pairs, tables): return shared(pairs) + {NOISE}"),
        ("measure", f"def similarities(self, pairs, *_): return [{NOISE} + each for each in shared(pairs)]"),
        ("network", f"def make(self, dim): self.output.bias.data[0] = {NOISE}"),
        ("network", f"def alter(self, features): return features + {NOISE}"),
    ],
)
def test_the_seed_covers_every_global_generator_and_leaves_the_callers_alone(own, toy_task, base, methods):
    file, scores = own(base, f"scale = {NOISE}\n{methods}"), []
    for seed in (1, 1, 2):
        random.random(), np.random.rand(), torch.rand(1)
        before = generators()
        scores.append(run(file, toy_task(), seed=seed)[0].predictions)
        assert generators() == before
    assert scores[0] == scores[1] != scores[2]


def test_a_random_model_scores_alike_once_it_is_loaded(own):
    file = own(
        "plain", f"def predict(self, pairs, tables): return shared(pairs) + OFFSET + {NOISE}", f"OFFSET = {NOISE}"
    )
    model = train(ROWS, system=file, seed=7, out="model")
    assert load("model", trust_code=True).score(PAIRS).tolist() == model.score(PAIRS).tolist()


SCALED = "def predict(self, pairs, tables): return shared(pairs) * self.x\ndef fit(self, *_): {}.x = 2; return self"
FORGETFUL = {
    "attribute": SCALED.format("self") + "\nx = 1",
    "class": SCALED.format("Own") + "\nx = 1",
    "missing": SCALED.format("self"),
    "no model": "def load(self, *_): pass",
}


@pytest.mark.parametrize("methods", FORGETFUL.values(), ids=FORGETFUL)
def test_a_save_that_forgets_something_fails_and_loses_nothing(own, tmp_path, methods):
    earlier = train(ROWS, system=own("plain"), out="model").score(PAIRS).tolist()
    model = train(ROWS, system=own("plain", f"{methods}\ndef save(self, folder): (folder / 'part').touch()"))
    with pytest.raises(UserError, match=r"not saved in model, since it (gives other scores|can't be loaded)"):
        model.save("model", overwrite=True)
    assert load("model", trust_code=True).score(PAIRS).tolist() == earlier
    assert len(list(tmp_path.glob("model-weights-*/part"))) == 1
    assert model.evaluate(PAIRS, [row[2] for row in ROWS])["pearson"] > 0.9


def test_a_random_tensor_is_saved_only_as_a_buffer(own, vectors, tmp_path):
    methods = "def alter(self, features): return features @ self.mix\ndef make(self, dim): "
    with pytest.raises(UserError, match="gives other scores"):
        train(ROWS, system=own("network", f"{methods}self.mix = torch.randn(dim, dim)"), set=vectors, seed=1, out="m")
    assert not (tmp_path / "m").exists()
    # Transposed and tied, both of which safetensors refuses.
    file = own("network", f"{methods}self.register_buffer('mix', torch.randn(dim, dim).T); self.tied = self.output")
    model = train(ROWS, system=file, set=vectors, seed=1, out="m")
    assert load("m", trust_code=True).score(PAIRS).tolist() == model.score(PAIRS).tolist()


@pytest.mark.slow
def test_a_pickled_model_loads_in_a_new_process_and_outlives_an_edit(own, tmp_path):
    methods = """
    def fit(self, *_): self.scale = Scale(); return self
    def predict(self, pairs, tables): return shared(pairs) * self.scale.factor * {}
    def save(self, folder): (folder / "all").write_bytes(pickle.dumps(self))
    def load(self, folder, *_): return pickle.loads((folder / "all").read_bytes())
    """
    (tmp_path / "scales.py").write_text("class Scale:\n    factor = 0.5\n")
    first = train(ROWS, system=own("plain", methods.format(1), "from scales import Scale"), out="first")
    train(ROWS, system=own("plain", methods.format(2), "from scales import Scale"), out="second")
    first.save("again")
    code = "import mpsim, sys; print(*(mpsim.load(m, trust_code=True).score([('a', 'a')])[0] for m in sys.argv[1:]))"
    printed = subprocess.check_output([sys.executable, "-c", code, "first", "second", "again"], text=True)
    assert printed.split() == ["0.5", "1.0", "0.5"]


@pytest.mark.parametrize(
    ("folder", "statement"),
    [
        ("lib", "import h2"),
        (".", "from lib import h2"),
        (".", "import lib.h2 as h2"),
        ("lib", "from h1 import h2"),
    ],
)
@pytest.mark.parametrize("lazily", [False, True])
@pytest.mark.parametrize("imported_first", [False, True])
def test_an_edited_module_runs_as_edited(
    own, toy_task, tmp_path, monkeypatch, folder, statement, lazily, imported_first
):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/h1.py").write_text("import h2\n")
    sys.path.insert(0, str(tmp_path / folder))

    def edit(value):
        (tmp_path / "lib/h2.py").write_text(f"X = {value}\n")
        os.utime(tmp_path / "lib/h2.py", (10**9, 10**9))  # as in the same second: Python would take its old bytecode

    methods = f"def predict(self, pairs, tables):\n    {statement * lazily}\n    return np.full(len(pairs), h2.X)"
    file, task, models = own("plain", methods, "" if lazily else statement), toy_task(), []
    try:
        if imported_first:
            edit(0)
            exec(statement, {})
        for value in (1, 2):
            edit(value)
            models.append(run(file, task)[1])
        assert [model.score(task.dev, {})[0] for model in [*models, *models]] == [1, 2, 1, 2]
    finally:
        for name in ("lib", "lib.h2", "h1", "h2"):
            sys.modules.pop(name, None)


def test_a_saved_model_is_refused_once_a_module_that_it_lacks_changes_its_scores(own, tmp_path):
    (tmp_path / "lib").mkdir()
    (module := tmp_path / "lib/h4.py").write_text("X = 1\n")
    top = f"sys.path.insert(0, {str(module.parent)!r})\nimport h4"
    model = train(ROWS, system=own("plain", "def predict(self, pairs, tables): return h4.X * shared(pairs)", top))
    model.save("m")
    module.write_text("X = 1\nUNRELATED = 2\n")
    assert load("m", trust_code=True).score(PAIRS).tolist() == model.score(PAIRS).tolist()
    module.write_text("X = 2\n")
    with pytest.raises(UserError, match=r"no longer gives the scores that it was saved with.*h4\.py"):
        load("m", trust_code=True)
    del sys.modules["h4"]


def test_two_systems_each_get_their_own_module_of_one_name(own, toy_task, tmp_path):
    for value in (1, 2):
        (folder := tmp_path / f"lib{value}").mkdir()
        (folder / "h3.py").write_text(f"X = {value}\n")
        top = f"sys.path.insert(0, {str(folder)!r})\nimport h3"
        file = own("plain", "def predict(self, pairs, tables): return np.full(len(pairs), h3.X)", top)
        assert run(file, toy_task())[0].predictions["dev"][0] == value
    del sys.modules["h3"]


@pytest.mark.slow
def test_trainings_in_threads_give_the_serial_models_while_another_thread_loads_and_scores(own, vectors, tmp_path):
    encoder = {"embeddings.encoder.model": str(tiny_encoder(tmp_path / "encoder"))}
    noisy = own("network", f"def alter(self, features): return features + {NOISE}")
    jobs = [("mpcnn", SMALL["mpcnn"], 1), ("mpcnn", SMALL["mpcnn"], 2), (noisy, {}, 3)]
    jobs += [("cross_encoder", ON_AN_ENCODER["cross_encoder"] | encoder, 4)]

    def scores(job):
        system, settings, seed = job
        model = train(ROWS, system=system, set=vectors | settings | {"train.batch_size": 4}, seed=seed, threads=1)
        return model.score(PAIRS).tolist()

    expected, done = list(map(scores, jobs)), threading.Event()
    served = train(ROWS, system=noisy, set=vectors, out="noisy").score(PAIRS).tolist()
    cosines = train(ROWS, system="cosine", set=ON_AN_ENCODER["cosine"] | encoder, out="cosine").score(PAIRS).tolist()

    def serve():
        while not done.is_set():
            assert load("noisy", trust_code=True).score(PAIRS).tolist() == served
            assert load("cosine").score(PAIRS).tolist() == cosines

    before = generators()
    with ThreadPoolExecutor(5) as pool:
        server = pool.submit(serve)
        try:
            assert list(pool.map(scores, jobs)) == expected
        finally:
            done.set()
        server.result()
    assert generators() == before


def test_a_training_lets_another_thread_score_between_its_steps(own, toy_task):
    task, file = toy_task(), own("network", f"def alter(self, features): return features + {NOISE}")
    settings, scored = {"train.batch_size": 2}, []
    expected, model = run(file, task, settings)
    with ThreadPoolExecutor(1) as pool:
        scoring = []

        def on_progress(share):
            if not scoring:
                scoring.append(pool.submit(model.score, task.dev, task.tables))
            scored.append(scoring[0].done())

        result, _ = run(file, task, settings, runtime=Runtime(on_progress=on_progress))
    assert scored[-1]
    assert result.predictions["dev"] == scoring[0].result().tolist() == expected.predictions["dev"]


@contextmanager
def setting(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)


@contextmanager
def other_precisions():
    float64 = setting(torch.set_default_dtype, torch.float64, torch.float32)
    matmul = setting(torch.set_float32_matmul_precision, "medium", "highest")
    with torch.no_grad(), torch.autocast("cpu"), float64, matmul, np.errstate(all="raise"):
        yield


@contextmanager
def inference_elsewhere():
    with torch.inference_mode(), setting(torch.set_default_device, "meta", None):
        yield


def torch_settings():
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
    precision = torch.get_float32_matmul_precision(), torch.backends.cudnn.allow_tf32
    return modes, precision, torch.get_default_dtype(), torch.get_default_device(), np.geterr(), generators()


@pytest.mark.slow
@pytest.mark.parametrize("name", [*SMALL, *ON_AN_ENCODER, "network"])
def test_the_callers_settings_change_no_result_and_stay(own, vectors, tmp_path, name):
    system = own(name) if name == "network" else name
    if name in ON_AN_ENCODER:
        settings = ON_AN_ENCODER[name] | {"embeddings.encoder.model": str(tiny_encoder(tmp_path / "encoder"))}
    else:
        settings = SMALL.get(name, {}) | ({} if name == "doc2vec_mlp" else vectors)
    reference = train(ROWS, system=system, set=settings)
    texts = [a for a, _ in PAIRS[:5]]
    for context in (other_precisions, inference_elsewhere):
        caller = context.__name__
        with context():
            before = torch_settings()
            models = [train(ROWS, system=system, set=settings, out=caller), load(caller, trust_code=True)]
            found = [(model.score(PAIRS).tolist(), model.encode(texts).tolist()) for model in models]
            assert torch_settings() == before, caller
        assert found == [(reference.score(PAIRS).tolist(), reference.encode(texts).tolist())] * 2, caller


def test_a_network_computes_in_ieee_float32_in_both_passes(own, toy_task):
    methods = """
    def note(self, *_):
        backends = torch.backends.cudnn.rnn, torch.backends.cudnn.conv, torch.backends.cuda.matmul
        self.seen.append({each.fp32_precision for each in backends})
    def make(self, dim):
        self.seen = []
        self.output.register_forward_hook(self.note)
        self.output.weight.register_hook(self.note)
    """
    _, fitted = run(own("network", methods), toy_task(), {"train.epochs": 1, "train.batch_size": 96})
    assert fitted.model._network.seen == [{"ieee"}] * 4  # forward, backward, the curve, the scores
    assert torch.backends.cudnn.allow_tf32
