"""Progress bars. The library draws none until the command line hands it a terminal."""

from collections.abc import Sequence
from typing import ClassVar, Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

_MOST_BARS = 12


class Bars:
    """Bars that vanish at the end of a `with` block. Where they are not `visible`, callers log a line at times."""

    terminal: ClassVar[Console | None] = None

    def __init__(self) -> None:
        self.visible = self.terminal is not None
        self._live = Live(console=self.terminal, transient=True, redirect_stdout=False, redirect_stderr=False)

    def __enter__(self) -> Self:
        if self.visible:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def show(self, bars: Sequence[tuple[str, float]], caption: str = "") -> None:
        """Draw a bar for each label and its share from 0 to 1, in place of the last ones."""
        if self.visible:
            grid = Table.grid(padding=(0, 1))
            for label, share in bars[:_MOST_BARS]:
                text = Text(label, no_wrap=True)
                text.truncate(max(10, self._live.console.width - 27), overflow="ellipsis")
                grid.add_row(ProgressBar(1, share, width=20), f"{share:4.0%}", text)
            self._live.update(Group(grid, Text(caption, style="bold")) if caption else grid)
