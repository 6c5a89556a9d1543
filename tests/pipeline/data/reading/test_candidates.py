import json

import numpy as np
import pandas as pd
import pytest

from mpsim.pipeline.core.errors import UserError
from mpsim.pipeline.data.reading import ReadOptions, Remembered, read_pairs

ROWS = [
    ("When does it open?", "It opens at nine.", "Dogs aren't allowed.", 'It says "no", twice.'),
    ("Who mends lamps?", "The council does.", "A permit is dear.", "The bus is late."),
    ("Where is the depot?", "Behind the station.", "It shuts at six.", "Bins go on Monday."),
]
TRIPLETS = [pair for a, yes, no, _ in ROWS for pair in ((a, yes, 1), (a, no, 0))]
ALL = [pair for a, yes, no, other in ROWS for pair in ((a, yes, 1), (a, no, 0), (a, other, 0))]
PROMPT = "Find the line that answers the question."


def passage(text, **more):
    return {"title": "A leaflet", "text": text, **more}


LAYOUTS = {
    "triplet": (TRIPLETS, lambda a, yes, no, _: {"anchor": a, "positive": yes, "negative": no}),
    "any order": (TRIPLETS, lambda a, yes, no, _: {"Negative": no, "id": len(a), "Query": a, "Positive": yes}),
    "margin": (TRIPLETS, lambda a, yes, no, _: {"query": a, "positive": yes, "negative": no, "label": len(a) / 7}),
    "SimCSE": (TRIPLETS, lambda a, yes, no, _: {"sent0": a, "sent1": yes, "hard_neg": no}),
    "n-tuple": (ALL, lambda a, yes, no, other: {"query": a, "positive": yes, "negative_1": no, "negative_2": other}),
    "mined": (ALL, lambda a, yes, no, other: {"question": a, "answer": yes, "negative_1": no, "negative_2": other}),
    "FlagEmbedding": (
        ALL,
        lambda a, yes, *no: {"query": a, "pos": [yes], "neg": list(no), "pos_scores": [0.9], "prompt": PROMPT},
    ),
    "DPR": (
        ALL,
        lambda a, yes, *no: {
            "question": a,
            "answers": ["nine"],
            "positive_ctxs": [passage(yes)],
            "negative_ctxs": [],
            "hard_negative_ctxs": list(map(passage, no)),
        },
    ),
    "lists": (ALL, lambda a, *texts: {"query": a, "docs": list(texts), "labels": [1, 0, 0]}),
    "objects": (ALL, lambda a, *texts: {"query": a, "docs": [passage(t, label=int(t == texts[0])) for t in texts]}),
    "MS MARCO": (
        ALL,
        lambda a, *texts: {
            "answers": ["At nine."],
            "passages": {"is_selected": [1, 0, 0], "passage_text": list(texts), "url": ["a.org"] * 3},
            "query": a,
            "query_id": len(a),
            "query_type": "description",
        },
    ),
}


def triples(reading):
    return list(zip(reading.pairs.a, reading.pairs.b, reading.pairs.gold.tolist(), strict=True))


@pytest.mark.parametrize("form", ["records", "frame", "jsonl", "csv", "parquet", "arrays"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_candidate_makes_a_pair(layout, form, tmp_path):
    expected, record = LAYOUTS[layout]
    records = [record(*row) for row in ROWS]
    frame, file = pd.DataFrame(records), tmp_path / "pairs"
    if form == "jsonl":
        file.write_text("\n".join(map(json.dumps, records)))
    elif form == "csv":
        frame.to_csv(file)
    else:
        frame.to_parquet(file, row_group_size=2)
    source = pd.read_parquet(file) if form == "arrays" else {"records": records, "frame": frame}.get(form, file)
    assert triples(read_pairs(source)) == expected


def test_arrays_in_a_csv_file_are_not_run_together(read):
    frame = pd.DataFrame({"query": a, "pos": np.array([yes]), "neg": np.array(no)} for a, yes, *no in ROWS)
    assert read(frame.to_csv(index=False))[0] == ALL


def test_rows_may_have_fewer_candidates_and_be_ranked(save):
    content = "anchor,positive,negative_1,negative_2\nA b.,C d.,E f.,\nG h.,I j.,K l.,M n.\n"
    reading = read_pairs(save(content), ReadOptions(group_column="anchor"))
    assert (reading.lines, reading.pairs.groups) == ([2, 2, 3, 3, 3], ["A b."] * 2 + ["G h."] * 3)


def test_a_models_positive_label_does_not_turn_a_triplet_round():
    records = [LAYOUTS["triplet"][1](*row) for row in ROWS]
    assert triples(read_pairs(records, ReadOptions().remembering(Remembered(positive="0")))) == TRIPLETS
    with pytest.raises(UserError, match="Leave out --positive"):
        read_pairs(records, ReadOptions(positive=0))


@pytest.mark.parametrize(
    "more", [{"pos": "NOUN"}, {"positive": 3, "negative": 2}, {"negative": "It was said so."}, {"answers": ["a b"]}]
)
def test_plain_pairs_stay_plain(more):
    assert triples(read_pairs([{"sentence1": a, "sentence2": b, "label": y, **more} for a, b, y in ALL])) == ALL


def test_a_constant_does_not_stand_in_for_texts_in_a_list():
    with pytest.raises(UserError, match=r"'hits'\) holds a list"):
        read_pairs([{"query": a, "hits": texts, "hint": PROMPT} for a, *texts in ROWS], need_labels=False)


def test_one_question_may_meet_many_answers(read):
    content = "left side,right side\n" + "".join(f"Who?,{row[1]}\n" for row in ROWS)
    assert [a for a, *_ in read(content, header=True)[0]] == ["Who?"] * 3


def test_lists_of_two_lengths_are_refused():
    records = [{"query": a, "docs": texts, "labels": [1, 0, 0]} for a, *texts in ROWS]
    records[2]["labels"] = [1, 0]
    with pytest.raises(UserError, match=r"row 3: .* holds 3 texts for 2 labels"):
        read_pairs(records)


def test_a_positive_is_never_paired_with_its_negative(refusal):
    assert "Name it with --a-column" in refusal("positive,negative\nIt opens at nine.,A permit is dear.\n")


@pytest.mark.parametrize("name", ["neg", "negative"])
def test_a_column_of_tags_holds_no_negatives(read, name):
    rows = [(a, b, tag) for (a, b, *_), tag in zip(ROWS, ["explicit not", "", "explicit not"], strict=True)]
    text = pd.DataFrame(rows, columns=["sentence1", "sentence2", name]).to_csv(index=False)
    assert read(text)[0] == [(a, b, None) for a, b, _ in rows]


def test_ratings_outrank_a_column_of_negatives(read):
    rows = [(a, b, other, len(a) / 4) for a, b, other, _ in ROWS]
    text = pd.DataFrame(rows, columns=["sentence1", "sentence2", "negative", "human"]).to_csv(index=False)
    assert read(text)[0] == [(a, b, rating) for a, b, _, rating in rows]


@pytest.mark.parametrize("groups", [[*"xyz"], [*"xxyyzz"]])
def test_groups_are_given_for_each_row_or_for_each_candidate(save, groups):
    frame = pd.DataFrame([LAYOUTS["triplet"][1](*row) for row in ROWS])
    for source in (frame, save(frame.to_csv())):
        assert read_pairs(source, groups=groups).pairs.groups == [*"xxyyzz"]
