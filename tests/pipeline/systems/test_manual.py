import re

from mpsim.pipeline import systems
from mpsim.pipeline.core.paths import PACKAGE_ROOT
from mpsim.pipeline.systems.interface import Runtime, Training
from mpsim.pipeline.workspace.params import load_params


def test_the_manuals_new_system_takes_one_file_and_one_line(toy_task, tmp_path, monkeypatch):
    (source,) = re.findall(r"```python\n(.*?)```", (PACKAGE_ROOT / "docs" / "systems.md").read_text("utf-8"), re.S)
    (tmp_path / "overlap.py").write_text(source)
    monkeypatch.setattr(systems, "__path__", [*systems.__path__, str(tmp_path)])
    monkeypatch.setattr(systems, "SYSTEMS", (*systems.SYSTEMS, "overlap"))

    system, task = systems.find_system("overlap"), toy_task()
    settings = system.Settings.model_validate(load_params(None).settings("overlap", "toy"))
    system.fit(settings, Training(task.target, task.train, None, {}, 1), Runtime()).save(tmp_path)
    scores = system.load(tmp_path, settings, task.target, Runtime()).predict(task.test, {})
    assert scores[task.test.gold == 5].min() > scores[task.test.gold < 3].max()
