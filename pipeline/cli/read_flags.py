"""The flags of every command that reads pairs."""

import functools
import inspect
from collections.abc import Callable, Collection
from typing import Annotated, Any

import typer


def _text(metavar: str, description: str) -> Any:
    return Annotated[str | None, typer.Option(metavar=metavar, help=description)]


_FLAGS = {
    "a_column": _text("COLUMN", "The first sentence's column: a name, or a number from 1."),
    "b_column": _text("COLUMN", "The second sentence's column."),
    "label_column": _text("COLUMN", "The label's column."),
    "group_column": _text("COLUMN", "The question's column, or its id's. Makes the task one of ranking."),
    "cluster_column": _text("COLUMN", "With one text in each row: the id that texts of one meaning share."),
    "header": Annotated[bool | None, typer.Option("--header/--no-header", help="Whether the first row holds names.")],
    "skip_rows": Annotated[int | None, typer.Option(metavar="N", help="Lines to pass over at the top.")],
    "delimiter": _text("CHARACTER", "One character, or tab, comma, semicolon or pipe."),
    "quotes": Annotated[bool | None, typer.Option("--quotes/--no-quotes", help="Whether quotes enclose fields.")],
    "encoding": _text("NAME", "The text encoding, such as cp1251."),
    "decimal": _text("point|comma", "The decimal mark of the labels."),
    "positive": _text("LABEL", "The label that means yes; the others mean no."),
    "unlabelled": _text("LABEL", "What stands for a missing label, such as -1. Those pairs are skipped."),
    "classes": Annotated[
        bool | None, typer.Option("--classes/--no-classes", help="Whether the labels are classes, even numbers.")
    ],
    "class_names": _text("A,B,C", "The classes that the labels 0, 1, 2 and so on stand for."),
    "gold": _text("FILE", "A file with a label per line. {stem} stands for the pair file's name."),
    "sheet": _text("NAME", "The sheet of a workbook."),
}


def with_read_flags(command: Callable[..., None], names: Collection[str] = tuple(_FLAGS)) -> Callable[..., None]:
    """Replace a command's parameter `read: ReadOptions` by a flag for each option. Goes below `@app.command()`."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        from mpsim.pipeline.core.validation import validate
        from mpsim.pipeline.data.reading import ReadOptions

        flags = {name: arguments.pop(name) for name in names}
        given = {name: value for name, value in flags.items() if value is not None}
        command(**arguments, read=validate(ReadOptions, given, "the command line"))

    keyword = inspect.Parameter.KEYWORD_ONLY
    own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "read"]
    flags = [inspect.Parameter(name, keyword, default=None, annotation=_FLAGS[name]) for name in names]
    run.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *flags)}
    return run


def with_table_flags(command: Callable[..., None]) -> Callable[..., None]:
    """The same for a command that reads no pairs: only the flags that say how a table is written."""
    return with_read_flags(command, ("header", "skip_rows", "delimiter", "quotes", "encoding", "sheet"))
