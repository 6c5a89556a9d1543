import csv
import io

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from mpsim.pipeline.core.stored import safe_name
from mpsim.pipeline.core.text import csv_text, one_line
from mpsim.pipeline.report.formats.page import Caution, Heading, Paragraph, Table
from mpsim.pipeline.report.formats.writers import as_markdown

NAMES = st.text('ab1 \n\t\x1b_*`\\[]()<>|&;#~$!-+=@.,"/é', min_size=1, max_size=12)


@given(NAMES)
def test_a_markdown_reader_finds_only_the_text(name):
    page = as_markdown([Heading(name), Paragraph(name), Table([name, "x"], [[name, "x"]], [name])])
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(page + "\n" + as_markdown([Caution(f"a{name}a")]))
    *plain, caution = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in plain for child in children} <= {"text"}
    assert {"".join(child.content for child in children) for children in plain} == {one_line(name), "x"}
    assert [child.type for child in caution if child.type != "text"] == ["strong_open", "strong_close"]


@given(NAMES)
def test_no_cell_is_a_formula_and_numbers_stay_numbers(name):
    header, (text, number) = csv.reader(io.StringIO(csv_text(["name", "value"], [[name, -0.5]])))
    assert not text.startswith(tuple("=+-@\t "))
    assert (header, text.removeprefix("'"), number) == (["name", "value"], one_line(name), "-0.5")


@given(NAMES, NAMES)
def test_safe_names_are_plain_and_distinct(first, second):
    assert set(safe_name(first)) <= set("abcdef0123456789._-")
    assert safe_name(first)[0].isalnum()
    assert (safe_name(first) == safe_name(second)) == (first == second)
