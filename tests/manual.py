"""The examples in docs/, for the tests that run them."""

import re

from mpsim.pipeline.core.files import PACKAGE_ROOT


def code_block(page, heading):
    """The first block of Python after a heading."""
    text = (PACKAGE_ROOT / "docs" / page).read_text("utf-8")
    return re.search(rf"^#+ {re.escape(heading)}\n.*?```python\n(.*?)```", text, re.DOTALL | re.MULTILINE)[1]
