"""A page as one HTML file that needs nothing else."""

import base64
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mpsim.pipeline.core.text import one_line

from .page import Block, Heading


def as_html(title: str, opening: Sequence[Block], body: Sequence[Block]) -> str:
    """The page, with its contents between `opening` and `body`, or beside both where there is room."""
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"kind": lambda block: type(block).__name__, "text": _text, "embedded": _embedded}
    sections = [(block, _anchor(block, at)) for at, block in enumerate(body, 1)]
    return templates.get_template("page.html").render(title=title, opening=opening, sections=sections)


def _anchor(block: Block, place: int) -> str:
    """A heading's id: readable in an address, and unique by its place."""
    return "-".join([*re.findall("[a-z0-9]+", block.text.lower()), str(place)]) if isinstance(block, Heading) else ""


def _text(value: object) -> str:
    return one_line(str(value))


def _embedded(svg: Callable[[], str]) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg().encode()).decode()}"
