"""Search and duplicates, checked against `model.score` of every pair."""

import itertools
import json
import re
import resource
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
from own_pairs import WORDS, overlapping, run
from tiny_encoder import tiny_sentence_encoder

import mpsim
from mpsim import UserError
from mpsim.pipeline.core.files import PACKAGE_ROOT
from mpsim.pipeline.systems import BUILT_IN
from mpsim.pipeline.trained.search import finding, matcher

ROWS = overlapping(300, seed=0)
CLASS_ROWS = [(a, b, ["far", "near", "same"][shared // 2]) for a, b, shared in ROWS]
# Texts 0 and 1, 2 and 3, and 4 and 5 differ in one word, and the rest are unrelated.
TEXTS = [
    *(" ".join(WORDS[start + shift :][:6]) for start in (0, 10, 20) for shift in (0, 1)),
    *(a for a, _, _ in overlapping(18, seed=1)),
]
CLOSE = {(0, 1), (2, 3), (4, 5)}
MANY = [a for a, _, _ in overlapping(1500, seed=2)]
FIRST_RELEASE = Path(__file__).parents[1] / "storage/format-1"
QUERY = " ".join(WORDS[11:16])
MPCNN = {"mpcnn": {"max_window": 2, "per_dimension_filters": 2, "hidden_units": 16}, "train.learning_rate": 0.01}
ONCE = {"train.epochs": 1}
ENCODER = {"embeddings.encoder.model": None}
SYSTEMS = {
    "mpcnn": MPCNN | {"train.epochs": 4},
    "twin_rnn": {"twin_rnn": {"hidden_units": 4, "maxout_units": 4}} | ONCE,
    "doc2vec_mlp": {"doc2vec_mlp": {"dim": 8, "doc2vec_epochs": 2, "hidden_layers": [4]}} | ONCE,
    "aligner": {},
    "cosine": {},
    "cosine-encoder": {"cosine.inputs": ["encoder"]} | ENCODER,
    "bi_encoder": ENCODER | ONCE,
    "cross_encoder": ENCODER | ONCE,
    "overlap.py": {},
    "attentive_pooling.py": MPCNN | ONCE,
}


@pytest.fixture(scope="module")
def train(tmp_path_factory, vectors):
    def train(case, rows=ROWS, **options):
        system, settings = case.partition("-")[0], dict(SYSTEMS[case])
        if settings.keys() & ENCODER:
            prompts = {"query": "w1 w2 ", "document": "w3 "}
            folder = tiny_sentence_encoder(tmp_path_factory.mktemp("encoder"), prompts=prompts)
            settings, rows = settings | dict.fromkeys(ENCODER, folder), rows[:40]
        elif case not in ("doc2vec_mlp", "overlap.py"):
            settings["embeddings.glove.path"] = vectors
        system = PACKAGE_ROOT / "examples" / system if system.endswith(".py") else system
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MPSIM_CACHE", str(tmp_path_factory.mktemp("cache")))
            return mpsim.train(rows, system=system, set=settings, device="cpu", threads=1, **options)

    return train


@pytest.fixture(scope="module")
def mpcnn(train, tmp_path_factory):
    return train("mpcnn", out=tmp_path_factory.mktemp("mpcnn") / "model")


@pytest.fixture(scope="module")
def cosine(train):
    return train("cosine")


@pytest.fixture
def file(tmp_path):
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    return tmp_path / "texts.txt"


def near(values):
    return pytest.approx(list(values), abs=1e-4)


def positions(pairs):
    return set(zip(pairs.a_position, pairs.b_position, strict=True))


def check_against_every_score(model, score, **options):
    scores = score([(QUERY, text) for text in TEXTS])
    ranked = model.rank(QUERY, TEXTS, **options)
    assert ranked.score.tolist() == near(scores[ranked.position])
    assert ranked.score.tolist() == near(sorted(scores, reverse=True))
    assert ranked.text.tolist() == [TEXTS[position] for position in ranked.position]
    assert model.search(QUERY, TEXTS, 3, exact=True, **options).score.tolist() == near(ranked.score[:3])
    found = model.search([TEXTS[0], QUERY], TEXTS, 3, candidates=5, **options)
    assert found["query"].tolist() == [TEXTS[0]] * 3 + [QUERY] * 3
    assert found.score.tolist() == near(score(found[["query", "text"]]))

    best = sorted(score(itertools.combinations(TEXTS, 2)), reverse=True)
    assert model.duplicates(TEXTS, 10, exact=True, **options).score.tolist() == near(best[:10])
    pairs = model.duplicates(TEXTS, 10, candidates=1, **options)
    assert pairs.score.tolist() == near(score(pairs[["a", "b"]]))
    assert len(pairs) == 10
    assert pairs.score.is_monotonic_decreasing
    assert (pairs.a_position < pairs.b_position).all()


@pytest.mark.slow
@pytest.mark.parametrize("case", sorted({*BUILT_IN, *SYSTEMS}))
def test_every_system_finds_what_it_scores_highest(train, case, monkeypatch):
    monkeypatch.setattr(matcher, "TEXTS_AT_ONCE", 20)
    model = train(case)
    check_against_every_score(model, model.score)
    vectors = model.encode([*TEXTS, TEXTS[0], ""])
    assert np.linalg.norm(vectors[:-1], axis=1) == near([1] * (len(TEXTS) + 1))
    assert [*vectors[0], *vectors[-2]] == near([*model.encode(TEXTS[:1])[0]] * 2)
    assert model.encode([]).shape == (0, vectors.shape[1])

    pairs = model.duplicates([*TEXTS, *TEXTS[:20]], 25)
    assert positions(pairs[:20]) == {(number, len(TEXTS) + number) for number in range(20)}
    assert pairs.score.tolist() == near(model.score(pairs[["a", "b"]]))
    assert pairs.score[20:].tolist() == near(model.duplicates(TEXTS, 5).score)


@pytest.mark.slow
@pytest.mark.parametrize("case", sorted({*BUILT_IN, "overlap.py"}))
def test_the_default_search_finds_the_exact_top_ten(train, case):
    model, queries = train(case), TEXTS[6:12]
    found = model.search(queries, model.index(MANY)).score.to_numpy().reshape(-1, 10)
    tenth_best = [np.sort(model.score([(query, text) for text in MANY]))[-10] for query in queries]
    assert np.mean(np.array(tenth_best) - 1e-4 <= found.T) >= 0.95


@pytest.mark.parametrize(
    ("case", "by"),
    [
        ("twin_rnn", None),
        ("doc2vec_mlp", None),
        ("cosine", "near"),
        pytest.param("bi_encoder", "near", marks=pytest.mark.slow),
    ],
)
def test_a_model_that_compares_vectors_searches_exactly_and_reads_no_text_again(train, case, by, tmp_path, monkeypatch):
    model = train(case, CLASS_ROWS if by else ROWS)
    scores = model.score([(QUERY, text) for text in MANY[:400]])
    scores = scores[:, model.classes.index(by)] if by else scores
    model.index(MANY[:400]).save(saved := tmp_path / "texts.index")
    monkeypatch.delattr(matcher.Matcher, "text_scorer")
    found = model.search(QUERY, saved, by=by)
    assert found.score.tolist() == near(np.sort(scores)[::-1][:10])
    assert found.score.tolist() == near(scores[found.position])


@pytest.mark.parametrize("case", ["mpcnn", "aligner", "overlap.py"])
def test_few_candidates_hold_the_close_pairs(train, mpcnn, case):
    model = mpcnn if case == "mpcnn" else train(case)
    assert positions(model.duplicates(TEXTS, 3, candidates=1)) == CLOSE
    assert set(model.search(QUERY, TEXTS, 2, candidates=2).position) == {2, 3}


@pytest.mark.parametrize("kind", ["graded", "binary"])
def test_a_model_of_the_first_release_can_search(kind):
    model = mpsim.load(FIRST_RELEASE / kind, threads=1)
    check_against_every_score(model, model.score)


@pytest.mark.parametrize("case", ["mpcnn", "cosine"])
def test_a_model_of_classes_ranks_by_the_one_that_is_named(train, case):
    model = train(case, CLASS_ROWS)
    column = model.target.classes.index("near")
    check_against_every_score(model, lambda pairs: model.score(pairs)[:, column], by="Near")
    assert len(model.encode(TEXTS)) == len(TEXTS)
    labels = model.classify(itertools.combinations(TEXTS, 2)).label
    called = set(itertools.compress(itertools.combinations(range(len(TEXTS)), 2), labels == "same"))
    assert 0 < len(called) < 100
    assert positions(model.duplicates(TEXTS, by="same")) == called
    with pytest.raises(UserError, match=r"a probability for each class.*--by.*'far'"):
        model.search(QUERY, TEXTS)
    with pytest.raises(UserError, match="no class 'nearby'"):
        model.duplicates(TEXTS, by="nearby")


@pytest.mark.parametrize("case", ["mpcnn", pytest.param("cosine-encoder", marks=pytest.mark.slow)])
def test_a_ranking_model_takes_the_query_first(train, case):
    rows = [(a, text, int(text == b)) for a, b, shared in ROWS if shared > 3 for text in (b, TEXTS[-1])]
    model = train(case, pandas.DataFrame(rows, columns=["question", "answer", "label"]), group_column="question")
    assert model.score([TEXTS[:2]]) != near(model.score([TEXTS[1::-1]]))
    check_against_every_score(model, model.score)


@pytest.mark.parametrize("system", ["mpcnn", "cosine"])
def test_above_gives_every_pair_past_a_score(system, request, monkeypatch, caplog):
    model = request.getfixturevalue(system)
    scores = np.sort(model.score(itertools.combinations(TEXTS, 2)))[::-1]
    above = scores[119:121].mean()
    assert model.duplicates(TEXTS, above=above).score.tolist() == near(scores[:120])
    assert len(model.duplicates(TEXTS)) == 100
    assert len(model.duplicates(TEXTS, 7, above=above)) == 7
    assert model.duplicates(TEXTS, above=5).empty
    assert "only the best" not in caplog.text
    assert "Raise --candidates" not in caplog.text
    monkeypatch.setattr(finding, "MOST_PAIRS", 50)
    assert len(model.duplicates(TEXTS, above=above)) == 50
    assert "only the best 50 pairs" in caplog.text


@pytest.mark.parametrize("case", ["mpcnn", "cosine"])
def test_a_binary_model_gives_the_pairs_that_it_says_yes_to(train, case, file, tmp_path):
    model = train(case, [(a, b, int(shared > 2)) for a, b, shared in ROWS], out=tmp_path / "model")
    scores = model.score(itertools.combinations(TEXTS, 2))
    called = set(itertools.compress(itertools.combinations(range(len(TEXTS)), 2), scores > model.threshold))
    assert 0 < len(called) < 100
    assert positions(model.duplicates(TEXTS)) == called
    assert len(run("duplicates", model.folder, file, "--jsonl", "--threads=1").out.splitlines()) == len(called)
    assert len(model.duplicates(TEXTS, top=100)) == 100
    assert len(model.duplicates(TEXTS, above=model.threshold / 2)) == np.sum(scores > model.threshold / 2)

    variants = [f"{TEXTS[0]} {word}" for word in WORDS[:20]]
    yes = model.score(itertools.combinations(variants, 2)) > model.threshold
    assert len(model.duplicates(variants)) == yes.sum() > 100

    file.write_text(f"{TEXTS[0]}\n{TEXTS[4]}")
    assert "finds no duplicates" in run("duplicates", model.folder, file, "--threads=1").err


def test_exact_repeats_come_first_whatever_they_score(mpcnn, caplog):
    texts, repeats = [*MANY[:150], *MANY[:120]], {(number, 150 + number) for number in range(120)}
    assert positions(mpcnn.duplicates(texts)) == repeats
    assert positions(mpcnn.duplicates(texts, above=5)) == repeats
    assert "leave out" not in caplog.text
    few = positions(mpcnn.duplicates(texts, top=7))
    assert len(few & repeats) == 7
    assert "leave out 113 exact repeats" in caplog.text


def test_duplicates_takes_more_candidates_while_they_bring_results(mpcnn, monkeypatch, caplog):
    """With vectors of noise, only scoring every pair finds the best."""
    texts, random = MANY[:160], np.random.default_rng(0)
    index, exact = mpcnn.index(texts), mpcnn.duplicates(texts, exact=True)
    index.vectors[1:] = random.normal(size=index.vectors[1:].shape)
    assert mpcnn.duplicates(index).score.tolist() == near(exact.score)
    assert "Raise --candidates" not in caplog.text
    monkeypatch.setattr(finding, "QUICK_PAIRS", 0)
    monkeypatch.setattr(finding, "_MOST_GROWTH", 2)
    mpcnn.duplicates(index)
    assert "least likely of the 10,000 candidates" in caplog.text


def test_too_few_candidates_get_a_warning(mpcnn, caplog):
    assert len(mpcnn.duplicates(TEXTS, above=0, candidates=2)) == 2 * len(TEXTS)
    assert "Raise --candidates" in caplog.text


@pytest.mark.parametrize("system", ["mpcnn", "cosine"])
def test_blank_repeated_and_no_texts(system, request, caplog):
    model, (a, b) = request.getfixturevalue(system), (TEXTS[0], TEXTS[10])
    texts = [" ", a, b, a, a]
    assert model.search(a, texts).position.tolist() == [1, 2]
    assert "blank texts skipped: 1 (position 0)" in caplog.text
    assert model.rank(a, texts).position.tolist() == [1, 3, 4, 2]
    pairs = model.duplicates(texts)
    assert pairs[["a_position", "b_position"]].to_numpy().tolist() == [[1, 3], [1, 4], [1, 2]]
    assert pairs.score.tolist() == near(model.score([(a, a), (a, a), (a, b)]))
    model.duplicates(texts, top=1)
    assert "leave out 1 exact repeat," in caplog.text
    for empty in (model.search(a, []), model.search([], texts), model.rank(a, []), model.duplicates([])):
        assert empty.empty
        assert "score" in empty
    assert model.duplicates([a]).empty


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.search("wak " * 3000, TEXTS), "The query: a sentence of 12,000 characters is past"),
        (lambda model: model.search(["wak", " "], TEXTS), "The query at index 1 is blank"),
        (lambda model: model.search(pandas.DataFrame({"query": ["wak"]}), TEXTS), "pass one column"),
        (lambda model: model.rank(["wak"], TEXTS), r"The query is \['wak'\], not a string"),
        (lambda model: model.search(QUERY, ["wak", None]), "The text at index 1 is None"),
        (lambda model: model.encode("wak wal"), "no such file.*pass a list"),
        (lambda model: model.search(QUERY, TEXTS, top=0), "top must be a whole number from 1"),
        (lambda model: model.search(QUERY, TEXTS, exact=True, candidates=3), "Leave out --candidates or --exact"),
        (lambda model: model.search(QUERY, TEXTS, by="near"), "has no classes"),
        (lambda model: model.duplicates(TEXTS, above=float("nan")), "above must be a score"),
        (lambda model: model.duplicates(TEXTS, abvoe=3), "abvoe"),
    ],
)
def test_mistakes_get_a_message(cosine, call, message):
    with pytest.raises(UserError, match=message):
        call(cosine)


def test_text_that_the_model_cannot_read_gets_a_warning(cosine, caplog):
    cosine.search("Кошка спит", TEXTS)
    assert "can't read 1 of 1 sentences, such as 'Кошка спит'" in caplog.text


def test_an_index_serves_its_own_model_alone(mpcnn, train, file, tmp_path, monkeypatch):
    index, saved = mpcnn.index(file), tmp_path / "texts.index"
    index.save(saved)
    expected, loaded = mpcnn.search(QUERY, file, 3, candidates=5), mpsim.load(mpcnn.folder, threads=1)
    encoded, vectors = [], matcher.Matcher.vectors
    monkeypatch.setattr(
        matcher.Matcher, "vectors", lambda *given, **named: encoded.extend(given[1]) or vectors(*given, **named)
    )
    other = train("mpcnn", seed=7)
    for texts in (index, saved):
        assert loaded.search(QUERY, texts, 3, candidates=5).equals(expected)
        with pytest.raises(UserError, match="nother model encoded these texts"):
            other.duplicates(texts)
    assert encoded == [QUERY, QUERY]
    assert saved.stat().st_mode == file.stat().st_mode
    with pytest.raises(UserError, match="exists, and is not an index"):
        index.save(file)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda content: content[:-10], "cut off or damaged"),
        (lambda content: content.replace(rb"\"format\":3", rb"\"format\":4"), "format 4 needs a newer mpsim"),
        (lambda content: content[:20_000] + bytes(40_000) + content[60_000:], "doesn't match its checksum"),
        (lambda content: content[:1000] + bytes(4) + content[1004:], "doesn't match its checksum"),
        (lambda content: content.replace(b'"positions":[0,', b'"positions":[7,'), "doesn't match its checksum"),
        (lambda content: content.replace(b" wak", b" wfk"), "doesn't match its checksum"),
    ],
)
def test_a_damaged_or_newer_index_is_refused(cosine, tmp_path, edit, message):
    cosine.index(MANY).save(saved := tmp_path / "texts.index")
    saved.write_bytes(edit(saved.read_bytes()))
    with pytest.raises(UserError, match=message):
        cosine.search(QUERY, saved)


def test_an_index_is_refused_if_its_longest_text_now_has_another_vector(cosine, tmp_path):
    index = cosine.index([*TEXTS, " ".join(WORDS)])
    index.vectors[-1] = cosine.encode([" ".join(WORDS[:10])])[0]  # as if that text had been cut
    index.save(saved := tmp_path / "texts.index")
    with pytest.raises(UserError, match="gives other vectors"):
        cosine.search(QUERY, saved)


def test_an_index_of_the_first_format_gives_its_texts_and_not_its_vectors(tmp_path, caplog):
    folder, saved = FIRST_RELEASE / "graded", shutil.copy(Path(__file__).with_name("format-1.index"), tmp_path)
    model, texts = mpsim.load(folder, threads=1), ["wak wal wam", "wbk wbl wbm", "wak wal wan", "wbk wbl wbm"]
    content = Path(saved).read_bytes()
    vectors_end = content.index(b'{"format":1,"texts"')
    Path(saved).write_bytes(content[: vectors_end - 40] + bytes(40) + content[vectors_end:])
    np.testing.assert_allclose(model.index(saved).vectors, model.index(texts).vectors, atol=1e-6)
    assert "from an earlier release" in caplog.text

    run("index", folder, saved, "--out", saved, "--threads=1")
    assert "earlier release" not in run("search", folder, saved, QUERY, "--threads=1").err
    assert model.duplicates(saved).equals(model.duplicates(texts))


def test_an_index_that_cannot_be_written_leaves_the_old_one_whole(cosine, tmp_path):
    cosine.index(TEXTS).save(saved := tmp_path / "texts.index")
    content, index, limits = saved.read_bytes(), cosine.index(MANY), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))  # a write past it fails, as on a full disk
    try:
        with pytest.raises(UserError, match=r"Can't write .*texts\.index: .*with room for 0\.1 MB"):
            index.save(saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [saved]
    assert saved.read_bytes() == content
    with pytest.raises(UserError, match="Can't write"):
        index.save(saved / "inside a file")


@pytest.mark.parametrize("layout", [[], ["--jsonl"]])
@pytest.mark.parametrize("command", [["search", QUERY], ["duplicates", "--top=1"]])
def test_no_control_character_reaches_the_terminal(mpcnn, file, command, layout):
    file.write_text("wak \x1b[2J \x9b2J \x07 \x7f \u202e wal\n" * 3, "utf-8")
    output = run(command[0], mpcnn.folder, file, command[1], *layout, "--encoding=utf-8", "--threads=1")
    assert "[2J" in output.out
    assert all(line.isprintable() for line in (output.out + output.err).split("\n"))


def test_the_commands_print_json_lines_or_a_table(mpcnn, file, tmp_path):
    def printed(command, *arguments):
        return run(command, mpcnn.folder, *arguments, "--threads=1").out.splitlines()

    found, pairs = mpcnn.search(QUERY, TEXTS, 2), mpcnn.duplicates(TEXTS, 3)
    printed("index", file, "--out", index := tmp_path / "texts.index")
    lines = printed("search", index, QUERY, "--top=2", "--jsonl")
    assert list(map(json.loads, lines)) == found[["text", "score"]].assign(line=found.position + 1).to_dict("records")
    pandas.DataFrame({"id": range(len(TEXTS)), "title": TEXTS}).to_excel(tmp_path / "texts.xlsx", index=False)
    lines = printed("duplicates", tmp_path / "texts.xlsx", "--column=title", "--top=3", "--jsonl")
    rows = {"a_line": pairs.a_position + 2, "b_line": pairs.b_position + 2}
    assert list(map(json.loads, lines)) == pairs[["a", "b", "score"]].assign(**rows).to_dict("records")

    header, row = (re.split(" {2,}", line) for line in printed("duplicates", file, "--top=1"))
    a, b, score, a_position, b_position = pairs.iloc[0]
    assert header == ["score", "line a", "line b", "a", "b"]
    assert row == [f"{score:.4f}", str(a_position + 1), str(b_position + 1), a, b]
    file.write_text("\n[red]wak\x1b[2J wal\n")
    assert printed("search", file, QUERY, "--encoding=utf-8")[1].endswith("  2     [red]wak [2J wal")


def test_long_work_shows_its_progress(mpcnn, file, monkeypatch):
    monkeypatch.setattr(matcher, "TEXTS_AT_ONCE", 12)
    monkeypatch.setattr(matcher, "QUIET_SECONDS", 0)
    monkeypatch.setattr(matcher, "LOG_SECONDS", 0)
    output = run("duplicates", mpcnn.folder, file, "--threads=1", "--candidates=2", "--jsonl")
    assert "Encoding 24 texts: 50% done" in output.err
    assert "Scoring 48 pairs: " in output.err
    assert len(output.out.splitlines()) == 48


def test_a_threshold_off_the_scale_is_pointed_out(mpcnn, file):
    assert "so every pair is above -1" in run("duplicates", mpcnn.folder, file, "--above=-1").err
    assert "No pair scores above 90" in run("duplicates", mpcnn.folder, file, "--above=90").err


def test_an_index_in_the_home_folder_is_found_again(cosine, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    cosine.index(TEXTS).save("~/texts.index")
    assert cosine.search(QUERY, "~/texts.index").equals(cosine.search(QUERY, TEXTS))


def test_the_example_of_the_manual(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train("aligner", out="my-model")
    [source] = re.findall(r"```python\n(.*?)```", (PACKAGE_ROOT / "docs/search.md").read_text("utf-8"), re.S)
    exec(source, names := {})
    assert names["found"].position[0] == 1
