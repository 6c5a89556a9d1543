"""What a user can say about a file of pairs when it can't be guessed."""

from typing import Literal, NamedTuple, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from mpsim.pipeline.core.validation import Strict

from .clues import class_key

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ","}
COLUMN_OPTIONS = ("a_column", "b_column", "label_column", "group_column")


class Remembered(NamedTuple):
    """How a model's training pairs were read. Each holds for a later file that it fits, unless an option is given."""

    a_column: str | None = None
    b_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    positive: str | None = None


class ReadOptions(Strict):
    """How to read pairs. Each option is a flag, a Python keyword and a key of a task. None means: work it out.

    Args:
        a_column: The first sentence's column: its name, or its number from 1. `text.en` is a key of objects in `text`.
        b_column: The second sentence's column.
        label_column: The label's column.
        group_column: The question's column, or its id's. It makes the task one of ranking.
        cluster_column: In a table with one text in each row, the column whose id is shared by texts that mean the same.
        header: Whether the first row holds names.
        skip_rows: How many lines to pass over at the top.
        delimiter: One character, or `tab`, `comma`, `semicolon` or `pipe`.
        quotes: Whether quotes enclose fields.
        encoding: Any text encoding that Python knows, such as `cp1251`.
        decimal: The labels' decimal mark. The other mark then separates thousands.
        positive: The label that means yes. All others mean no.
        unlabelled: What stands for a missing label, such as -1. Those pairs are skipped.
        classes: Whether the labels are classes, even if they are numbers.
        class_names: The classes that the labels 0, 1, 2 and so on stand for.
        gold: A file with a label on each line. `{stem}` stands for the name of the file of pairs.
        sheet: The sheet of a workbook.
    """

    a_column: str | None = None
    b_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    cluster_column: str | None = None
    header: bool | None = None
    skip_rows: int = Field(default=0, ge=0)
    delimiter: str | None = None
    quotes: bool | None = None
    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    positive: str | None = None
    unlabelled: str | None = None
    classes: bool | None = None
    class_names: tuple[str, ...] | None = None
    gold: str | None = None
    sheet: str | None = None
    _remembered: tuple[Remembered, ...] = PrivateAttr(default=())

    @property
    def remembered(self) -> tuple[Remembered, ...]:
        """How the training pairs were read, for each model that these pairs are read for."""
        return self._remembered

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def remembering(self, *remembered: Remembered) -> Self:
        copy = self.model_copy()
        copy._remembered = remembered
        return copy

    @property
    def likely_positive(self) -> str | None:
        """The label that is said to mean yes, or else the one that did in the models' training."""
        if self.positive is None and self.remembered:
            return self.remembered[0].positive
        return self.positive

    @property
    def columns(self) -> dict[str, str]:
        """The columns that are given, by their options."""
        return {option: getattr(self, option) for option in COLUMN_OPTIONS if getattr(self, option) is not None}

    @property
    def wants_classes(self) -> bool | None:
        """Whether the labels are classes, or None if the file decides."""
        if self.positive is not None or self.group_column is not None:
            return False
        return True if self.class_names else self.classes

    @model_validator(mode="after")
    def _asks_for_one_kind(self) -> Self:
        of_pairs = ("b_column", "label_column", "group_column", "positive", "gold", "classes", "class_names")
        given = [option for option in of_pairs if getattr(self, option)]
        if self.cluster_column is not None and given:
            raise ValueError(f"cluster_column reads one text in each row, and {given[0]} is for pairs. Leave one out")
        if self.class_names and self.classes is False:
            raise ValueError("class_names makes the labels classes, and classes is switched off. Leave one out")
        if (self.classes or self.class_names) and not self.wants_classes:
            other = "positive" if self.positive is not None else "group_column"
            raise ValueError(f"{other} is for labels that mean yes or no, and not for classes. Leave one out")
        return self

    @field_validator("classes", mode="before")
    @classmethod
    def _is_no_list(cls, given: object) -> object:
        if isinstance(given, list | tuple):
            raise ValueError("expected true or false. The names of the classes go in class_names")
        return given

    @field_validator("class_names", mode="before")
    @classmethod
    def _are_names(cls, given: object) -> object:
        if given is None:
            return None
        names = given.split(",") if isinstance(given, str) else given
        if not (isinstance(names, list | tuple) and len(names) > 1 and all(str(name).strip() for name in names)):
            raise ValueError("expected two or more names, as in entailment,neutral,contradiction")
        if any(isinstance(name, bool) for name in names):
            raise ValueError("put names such as yes, no, true and false in quotes")
        texts = [str(name).strip() if isinstance(name, str | int | float) else name for name in names]
        if len({class_key(str(text)) for text in texts}) < len(texts):
            raise ValueError("a class is named twice: case and spacing don't tell classes apart")
        return texts

    @field_validator(*COLUMN_OPTIONS, "cluster_column", "positive", "unlabelled", "sheet", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        """YAML reads `2` and `true` as a number and a truth value."""
        return str(value) if isinstance(value, int | float) else value

    @field_validator("delimiter")
    @classmethod
    def _is_one_character(cls, given: str | None) -> str | None:
        if given is None:
            return None
        delimiter = (DELIMITERS | {"\\t": "\t"}).get(given, given)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise ValueError(f"expected one character or one of {', '.join(DELIMITERS)}, not {given!r}")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _is_text_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode("utf-8" if name is None else name)
        except (LookupError, ValueError):
            raise ValueError(f"unknown encoding '{name}'. Examples: utf-8, utf-16, cp1252, cp1251, shift_jis") from None
        return name
