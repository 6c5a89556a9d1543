import shlex
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from mpsim.pipeline.core.text import command


@given(st.text("a -'\"$();`*\\\né"))
def test_any_text_stays_one_word(text):
    assert shlex.split(command("mpsim", "sweep", text)) == ["mpsim", "sweep", text]


def test_a_path_is_no_option():
    assert command("mpsim", "export", Path("-my model"), "--bundle") == "mpsim export './-my model' --bundle"
