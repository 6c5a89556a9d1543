import os

from mpsim.pipeline.core.environment import environment


def test_overlapping_blocks_undo_their_own_and_the_libraries_changes_and_no_others(monkeypatch):
    monkeypatch.setenv("KEPT", "user's")
    monkeypatch.setenv("MEANWHILE", "before")
    before = dict(os.environ)
    first, second = environment({"KEPT": "1", "ADDED": "1"}), environment({"ADDED": "2"})
    first.__enter__()
    second.__enter__()
    os.environ |= {"KMP_SET_BY_A_LIBRARY": "1", "MEANWHILE": "by another thread"}
    first.__exit__(None, None, None)
    assert (os.environ["KEPT"], os.environ["ADDED"]) == ("user's", "2")
    second.__exit__(None, None, None)
    assert dict(os.environ) == before | {"MEANWHILE": "by another thread"}
