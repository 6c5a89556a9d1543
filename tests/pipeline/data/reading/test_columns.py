import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.reading import read_pairs

PAIRS = [
    ("A man cooks.", "Someone cooks.", 1),
    ("It is shut.", "It rains hard.", 0),
    ("Dogs bark.", "Dogs are loud.", 1),
]


def table(header, row):
    lines = [row.format(a=a, b=b, y=y, n=n) for n, (a, b, y) in enumerate(PAIRS, start=1)]
    return "\n".join([header, *lines] if header else lines)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Sentence A,Sentence B,Similarity", "{a},{b},{y}"),
        ("SENTENCEB,SENTENCEA,LABEL", "{b},{a},{y}"),
        ("label,text_2,text_1", "{y},{b},{a}"),
        ("Second sentence,First sentence,Duplicate (yes/no)", "{b},{a},{y}"),
        ("Text 2 (edited),Text 1 (original),Score (0-1)", "{b},{a},{y}"),
        ("hypothesis,premise,gold_label", "{b},{a},{y}"),
        ("frase2,frase1,nota", "{b},{a},{y}"),
        ("id,qid1,qid2,question1,question2,is_duplicate", "{n},{n}1,{n}2,{a},{b},{y}"),
        ("source1,source2,sentence1,sentence2,score", "A web page,A news wire,{a},{b},{y}"),
        ("s1,s2,comment,predicted_score,score", "{a},{b},Checked by two raters,0.{n},{y}"),
        (",left,right,rated", "{n},{a},{b},{y}"),
        ("Nummer,Satz,Vergleich,Jahr,Wert", "{n},{a},{b},2021,{y}"),
        (None, "{y},{a},{b}"),
        (None, "{n},{a},{b},{y}"),
        (None, "p-{n},news,{a},{b},{y}"),
        (None, "{y},70287{n},70297{n},{a},{b}"),
    ],
)
def test_columns_are_found_by_name_or_content(read, header, row):
    assert read(table(header, row))[0] == PAIRS


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,a,b", "{n},{a},{b}"),
        (",a,b", "{y},{a},{b}"),
        ("a,b,year", "{a},{b},{y}"),
        ("Customer query,FAQ title", "{a},{b}"),
        (None, "{n},{a},{b}"),
        (None, "{a},{b},00{n}"),
        (None, "{a},{b}"),
    ],
)
def test_an_id_is_never_the_label(read, save, header, row):
    assert read(table(header, row))[0] == [(a, b, None) for a, b, _ in PAIRS]
    with pytest.raises(UserError, match="found no labels"):
        read_pairs(save(table(header, row)))


@pytest.mark.parametrize("first", ["a,b,1", "question,answer,0", "NA,007,1", "Text one,Text two,yes"])
def test_a_first_pair_is_not_taken_for_a_header(read, first):
    assert len(read(first + "\n" + table(None, "{a},{b},{y}"))[0]) == 4


@pytest.mark.parametrize("first", ["Hello,Hi,n/a", "Hello,Hi,1..0", "It is late.,It is dark.,high"])
def test_nor_is_one_with_a_bad_label(refusal, first):
    assert "line 1:" in refusal(first + "\n" + table(None, "{a},{b},{y}"))


@pytest.mark.parametrize(
    ("header", "row", "message", "options"),
    [
        ("a,b,score,label", "{a},{b},0.{n},{y}", "Choose with --label-column", {"label_column": "Label"}),
        (None, "{a},{b},0.{n},{y}", "column 3 or column 4", {"label_column": 4}),
        ("p,q,r,score", "{a},Some more text,{b},{y}", "all hold text", {"a_column": "p", "b_column": "r"}),
        ("source,target,old,new,score", "en,de,{a},{b},{y}", "all hold text", {"a_column": 3, "b_column": 4}),
        ("a,b,score,score", "{a},{b},{y},0.{n}", "the label could be", {"label_column": 3}),
    ],
)
def test_an_ambiguity_is_refused_until_an_option_settles_it(read, refusal, header, row, message, options):
    assert message in refusal(table(header, row))
    assert read(table(header, row), **options)[0] == PAIRS


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("gold_label,sentence1,sentence2,label1,match", "{y},{a},{b},1,True"),
        ("sentence1,sentence2,score,gold_score", "{a},{b},0.{n},{y}"),
        ("sentence1,sentence2,label,label_text", "{a},{b},{y},kind{y}"),
        ("sentence1,sentence2,is_duplicate,category", "{a},{b},{y},kind{y}"),
    ],
)
def test_the_label_is_told_from_columns_with_a_like_name(read, header, row):
    assert read(table(header, row))[0] == PAIRS


@pytest.mark.parametrize("label", ["label", "judgment"])
@pytest.mark.parametrize("other", ["match", "same_genre", "confidence_score"])
def test_a_vague_name_does_not_win_over_the_classes(refusal, label, other):
    rows = [f"A cat sits.,A dog runs.,{name},{number % 2}" for number, name in enumerate(["ent", "neu", "con"] * 2)]
    message = refusal("\n".join([f"premise,hypothesis,{label},{other}", *rows]))
    assert f"column 3 ('{label}') or column 4 ('{other}')" in message


@pytest.mark.parametrize("padding", [0, 16])
@pytest.mark.parametrize("votes", ["label1", "label1\tlabel2\tlabel3\tlabel4\tlabel5"])
def test_the_gold_label_is_the_last_field_however_many_votes_precede_it(read, votes, padding):
    rows = [f"{a}\t{b}\t" + f"{1 - y}\t" * count + str(y) for (a, b, y), count in zip(PAIRS, (1, 5, 4), strict=True)]
    lines = [f"sentence1\tsentence2\t{votes}\tgold_label", *rows]
    assert read("\n".join(line + "\t" * (padding - line.count("\t")) for line in lines))[0] == PAIRS


def test_a_stray_tab_is_not_taken_for_one_more_vote(refusal):
    content = (
        table("sentence1\tsentence2\tlabel1\tgold_label", "{a}\t{b}\t{y}\t{y}") + "\nA cat\tsits.\tIt rests.\t1\t1"
    )
    assert "line 5: 5 fields where 4 are expected" in refusal(content)


def test_a_row_that_could_be_a_header_or_a_pair(read, refusal):
    content = table("Vorher,Nachher", "{a},{b}")
    assert "line 1: 'Vorher', 'Nachher' could be a header or a pair" in refusal(content)
    assert len(read(content, header=True)[0]) == 3
    assert len(read(content, header=False)[0]) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label_column": "scor"}, "Did you mean 'score'?"),
        ({"label_column": 9}, "numbered from 1 to 3"),
        ({"label_column": "a"}, "both a sentence and the label"),
        ({"a_column": 1, "b_column": "a"}, "both sentences are in column 1"),
    ],
)
def test_a_wrong_column_option_is_refused(refusal, options, message):
    assert message in refusal(table("a,b,score", "{a},{b},{y}"), **options)


def test_an_empty_column_of_sentences_is_refused(refusal):
    assert "no row has two sentences" in refusal(table("a,b,score", ",{b},{y}"))


@pytest.mark.parametrize("tally", ["({y}, 0)", "{y}/5", "{y}0%"])
def test_a_topics_id_is_not_taken_for_the_label_beside_votes(refusal, tally):
    problem = refusal(table(None, "4\tHome\t{a}\t{b}\t" + tally))
    assert f"the label could be column 1 or column 5, as in '4' or '{tally.format(y=1)}'" in problem


@pytest.mark.parametrize("between", ["\n", "\r\n", " \n\n", "\t", "\\n"])
@pytest.mark.parametrize(("header", "start"), [("PairID,Text,Score", "X-{n},"), (None, "X-{n},"), ("Text,Score", "")])
def test_one_cell_may_hold_both_sentences(read, header, start, between):
    pairs, notes = read(table(header, start + '"{a}' + between + '{b}",{y}'))
    assert pairs == PAIRS
    assert "into the two sentences" in notes


def test_one_cell_without_labels_or_beside_other_prose(read):
    assert read(table("PairID,Text", 'X-{n},"{a}\n{b}"'))[0] == [(a, b, None) for a, b, _ in PAIRS]
    assert read(table("Note,Text,Score", 'A note,"{a}\n{b}",{y}'), a_column="Text", b_column="Text")[0] == PAIRS


@pytest.mark.parametrize(("cell", "count"), [("Just one.", "1 sentence"), ('"One.\nTwo.\nThree."', "3 sentences")])
def test_a_cell_that_holds_no_pair_is_refused(refusal, cell, count):
    content = table("Text,Score", '"{a}\n{b}",{y}') + f"\n{cell},1"
    assert f"line 8: column 1 ('Text') holds {count}" in refusal(content)


def test_dates_and_shares_beside_the_pairs_are_no_rivals_of_a_label(read):
    assert read("sentence1,sentence2,seen\nA cat sits.,A dog runs.,3/14\n")[0] == [("A cat sits.", "A dog runs.", None)]
    assert read("4.5\tA cat sits.\tA dog runs.\t80%\n" * 3)[0] == [("A cat sits.", "A dog runs.", 4.5)] * 3
