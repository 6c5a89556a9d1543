"""What a user can say about a file of pairs when it can't be guessed."""

from typing import Literal

from pydantic import Field, field_validator

from mpsim.pipeline.core.validation import Strict

DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ","}


class ReadOptions(Strict):
    """How to read a file of pairs: the reading flags of the command line.

    None means: work it out from the file. A column is given by its name, or by its number counted from 1.
    """

    a_column: str | None = None
    b_column: str | None = None
    label_column: str | None = None
    header: bool | None = None
    skip_rows: int = Field(default=0, ge=0)
    delimiter: str | None = None
    quotes: bool | None = None
    encoding: str | None = None
    decimal: Literal["point", "comma"] | None = None
    positive: str | None = None
    gold: str | None = None
    sheet: str | None = None

    @field_validator("a_column", "b_column", "label_column", "positive", "sheet", mode="before")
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
