import io
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpsim.model.tasks.target import Target
from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.reading import ReadOptions, check_labels, read_pairs, stream_pairs, target_of

ROWS = [
    (7, "Who wrote it?", "She wrote it.", 1),
    (8, "Where is it?", "It is late.", 0),
    (7, "Who wrote it?", "It is long.", 0),
    (8, "Where is it?", "It is here.", 1),
]
NAMES = ["qid", "question", "answer", "label"]
RANKING = Target("ranking")


def table(rows=ROWS, header="qid,question,answer,label", row="{g},{a},{b},{y}"):
    lines = [row.format(g=g, a=a, b=b, y=y) for g, a, b, y in rows]
    return "\n".join([header, *lines] if header else lines)


def with_column(place, values):
    return [(*row[:place], value, *row[place + 1 :]) for row, value in zip(ROWS, values, strict=True)]


@pytest.fixture
def ranked(save):
    def run(source, group_column="qid", labels=None, **options):
        source = save(source) if isinstance(source, str | bytes) else source
        return read_pairs(source, ReadOptions(group_column=group_column, **options), labels)

    return run


def assert_reads_as_rows(reading, groups=("7", "8", "7", "8")):
    pairs = reading.pairs
    assert list(zip(pairs.a, pairs.b, pairs.labels, strict=True)) == [row[1:] for row in ROWS]
    assert pairs.groups == list(groups)


@pytest.mark.parametrize(
    ("header", "row", "column", "group"),
    [
        ("question_id,question,answer,label", "{g},{a},{b},{y}", "Question ID", "{g}"),
        ("answer,label,question", "{b},{y},{a}", "question", "{a}"),
        ("passage,query,relevance,topic", "{b},{a},{y},T{g}", 4, "T{g}"),
        ("query,query_text,passage,label", "q{g},{a},{b},{y}", "query", "q{g}"),
        ("Frage,Text,Antwort,richtig", "{g},{a},{b},{y}", "Frage", "{g}"),
        (None, "{g},{a},{b},{y}", 1, "{g}"),
        (None, "{a}\t{b}\t{y}\t{g}.1", 4, "{g}.1"),
        (None, "{a}\t{b}\t{y}", 1, "{a}"),
        (None, '{{"meta": {{"id": {g}}}, "query": "{a}", "passage": "{b}", "label": {y}}}', "meta.id", "{g}"),
    ],
)
def test_the_group_is_no_sentence_and_no_label_unless_it_is_the_question(ranked, header, row, column, group):
    reading = ranked(table(ROWS, header, row), column)
    assert_reads_as_rows(reading, [group.format(g=g, a=a) for g, a, *_ in ROWS])
    assert target_of([reading]) == RANKING


def test_a_whole_number_is_one_group_however_it_is_stored(ranked):
    mixed = with_column(0, [7, "8", 7.0, 8.0])
    book = openpyxl.Workbook()
    for row in [NAMES, *mixed]:
        book.active.append(row)
    book.save(workbook := io.BytesIO())
    array = json.dumps([dict(zip(NAMES, row, strict=True)) for row in mixed])
    parquet = pd.DataFrame(ROWS, columns=NAMES).astype({"qid": float}).to_parquet()
    for source in (table(mixed), workbook.getvalue(), array, parquet, pd.DataFrame(mixed, columns=NAMES)):
        assert_reads_as_rows(ranked(source))


@pytest.mark.parametrize("ids", [("7", "07"), ("32.1", "32.10"), ("aB", "Ab"), ("1", "1.000")])
def test_ids_that_only_look_alike_stay_apart(ranked, ids):
    assert_reads_as_rows(ranked(table(with_column(0, ids * 2))), ids * 2)


def test_tuples_hold_their_groups_at_the_given_place(ranked):
    assert_reads_as_rows(ranked(ROWS, 1))
    assert_reads_as_rows(ranked([(a, b, g) for g, a, b, _ in ROWS], 3, labels=[row[3] for row in ROWS]))
    assert_reads_as_rows(ranked([row[1:] for row in ROWS], 1), [row[1] for row in ROWS])


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([int, float, str]), st.booleans()), min_size=1))
def test_each_pair_keeps_its_own_group(drawn):
    rows = [(kind(group), f"Question {group}?", f"Answer {n}.", right) for n, (group, kind, right) in enumerate(drawn)]
    pairs = read_pairs(rows, ReadOptions(group_column=1)).pairs
    assert list(zip(pairs.groups, pairs.labels, strict=True)) == [(str(group), right) for group, _, right in drawn]


def test_a_skipped_row_needs_no_group(ranked):
    assert_reads_as_rows(ranked(table([*ROWS[:2], ("", "Who?", "Nobody.", ""), *ROWS[2:], ("", "Total", "", 2)])))


def test_scoring_needs_no_groups(save):
    file = save(table(with_column(0, [7, "", 7, 8])))
    assert list(stream_pairs(file, ReadOptions(group_column=1))) == [row[1:3] for row in ROWS]


def test_positive_names_the_right_answers(ranked):
    assert_reads_as_rows(ranked(table(with_column(3, ["good", "bad", "poor", "Good"])), positive="good"))


@pytest.mark.parametrize(
    ("rows", "column", "message"),
    [
        (with_column(0, [7, 8, "", 8]), "qid", r"line 4: the pair has no group: column 1 \('qid'\) is empty"),
        (with_column(0, [7, 8, 7, "NaN"]), "qid", "line 5: the pair has no group: .* holds 'NaN'"),
        (with_column(3, [1, 0, 3, 2]), "qid", "line 4: the label is '3', but a ranking's answers are right or wrong"),
        (with_column(3, ["good", "bad"] * 2), "qid", "line 2: the label 'good' .* --positive"),
        (ROWS, "qdi", "has no column 'qdi'. Did you mean 'qid'"),
        (ROWS, "label", "can't be both the group and the label"),
        (with_column(0, range(4)), "qid", "every group has just one pair"),
        (with_column(3, [1, 0, 1, 0]), "qid", "no group has both labels"),
    ],
)
def test_what_cannot_be_ranked_is_refused(ranked, rows, column, message):
    with pytest.raises(UserError, match=message):
        check_labels(ranked(table(rows), column, label_column="label"), RANKING, "the model")


def test_a_ranking_model_needs_groups(ranked):
    with pytest.raises(UserError, match=r"the model ranks .* --group-column"):
        check_labels(ranked(table(), None), RANKING, "the model")


@pytest.mark.parametrize(
    ("rows", "warnings"),
    [
        (ROWS, []),
        (
            with_column(3, [1, 0, 0, 0]),
            ["1 of 2 groups have no right answer, such as '8'. They are kept, and count as 0"],
        ),
        (
            [*ROWS, (7, "Why is that?", "It just is.", 1)],
            ["more than one question, and are still ranked as one: 1 (line 6)"],
        ),
    ],
)
def test_doubtful_groups_get_a_warning(ranked, caplog, rows, warnings):
    assert len(check_labels(ranked(table(rows)), RANKING, "the model").pairs) == len(rows)
    assert all(warning in message for warning, message in zip(warnings, caplog.messages, strict=True))


def test_the_sentence_that_a_group_shares_comes_first_unless_an_option_chooses(ranked, caplog):
    content = table([(g, b, a, y) for g, a, b, y in ROWS])
    reading = ranked(content)
    assert (list(reading.pairs.a), reading.sides) == ([row[1] for row in ROWS], ("answer", "question"))
    assert list(ranked(content, a_column="question").pairs.a) == [row[2] for row in ROWS]
    assert "share their second sentence, column 3 ('answer')" in caplog.text
