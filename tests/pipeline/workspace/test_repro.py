"""`mpsim repro` after a DVC that was killed, and beside one that runs."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest
from lab import wait_until

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.core.locks import file_lock
from mpsim.pipeline.workspace.paths import Workspace
from mpsim.pipeline.workspace.repro import reproduce, running_dvc

pytestmark = pytest.mark.slow

STAGES = "stages: {wait: {cmd: 'touch started; while [ -e hold ]; do sleep 0.1; done; touch out', outs: [out]}}"


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / ".dvc" / "tmp").mkdir(parents=True)
    (tmp_path / ".dvc" / "config").write_text("[core]\nno_scm = true\nanalytics = false\ncheck_update = false\n")
    (tmp_path / "dvc.yaml").write_text(STAGES)
    return Workspace(tmp_path)


@contextmanager
def process(*command, cwd=None):
    with subprocess.Popen(command, cwd=cwd, env=os.environ | {"DVC_NO_ANALYTICS": "1"}) as started:
        try:
            yield started
        finally:
            started.kill()


def lock_as(workspace, pid):
    holder = {"pid": pid, "cmd": "/lib/dvc/__main__.py repro"}
    rwlock = workspace.root / ".dvc" / "tmp" / "rwlock"
    rwlock.write_text(json.dumps({"write": {str(workspace.root / "out"): holder}}))
    return rwlock


def is_cleared(workspace, rwlock):
    with running_dvc(workspace):
        return not rwlock.exists()


def test_it_resumes_where_another_program_has_the_killed_dvcs_id(workspace):
    with process("sleep", "600", cwd=workspace.root) as other:
        lock_as(workspace, other.pid)
        reproduce(workspace)
    assert (workspace.root / "out").exists()


def test_the_id_may_be_its_own_or_a_later_dvcs_elsewhere_and_the_file_may_be_cut_off(workspace):
    assert is_cleared(workspace, lock_as(workspace, os.getpid()))
    with process(sys.executable, "-c", "import time; time.sleep(600)", "repro", cwd=workspace.root.parent) as later:
        os.utime(rwlock := lock_as(workspace, later.pid), (0, 0))
        assert is_cleared(workspace, rwlock)
    rwlock.write_text("")
    assert is_cleared(workspace, rwlock)


def test_the_lock_of_a_dvc_that_runs_stays(workspace):
    (workspace.root / "hold").touch()
    with process(sys.executable, "-m", "dvc", "repro", cwd=workspace.root) as dvc:
        try:
            wait_until((workspace.root / "started").exists, "the stage to start")
            assert not is_cleared(workspace, workspace.root / ".dvc" / "tmp" / "rwlock")
            with pytest.raises(UserError, match="dvc repro stopped"):
                reproduce(workspace)
        finally:
            (workspace.root / "hold").unlink()
        assert dvc.wait() == 0


def test_so_does_that_of_one_in_another_container_whose_id_means_nothing_here(workspace):
    with running_dvc(workspace):
        assert not is_cleared(workspace, rwlock := lock_as(workspace, os.getpid()))
    with file_lock(workspace.driver_lock):
        assert not is_cleared(workspace, rwlock)
    assert is_cleared(workspace, rwlock)
