import gzip

import pytest

PAIRS = [("A man cooks.", "Someone’s cooking.", 4.5), ("The café is shut.", "It rains hard.", 0.0), ("NA", "007", 2.0)]
CLEAN = "a,b,score\nA man cooks.,Someone’s cooking.,4.5\nThe café is shut.,It rains hard.,0\nNA,007,2\n"
BODY = CLEAN.partition("\n")[2]
MIXED_ENCODINGS = "a,b\nThe café is shut.,It rains.\n".encode() + "A café opens.,A bar opens.\n".encode("cp1252") * 9

SAVED_FORMS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a bom": CLEAN.encode("utf-16-le"),
    "utf-16 big-endian": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "decimal commas": CLEAN.replace(",", ";").replace("4.5", "4,5"),
    "decimal commas, no header": BODY.replace(",", ";").replace("4.5", "4,5"),
    "quoted decimal commas": CLEAN.replace("4.5", '"4,5"'),
    "excel's delimiter hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "all quoted": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"',
    "all quoted, tabs": '"' + CLEAN.rstrip().replace(",", '"\t"').replace("\n", '"\n"') + '"',
    "title": "Rated pairs\n\n" + CLEAN,
    "padded title": "Rated pairs,,\n,,\n" + CLEAN,
    "title with commas": "Pairs rated by the whole team in March, second batch, final.\n" + CLEAN,
    "title above unknown names": "Bewertete Paare\nSatz,Vergleich,Wert\n" + BODY,
    "title without a header": "Rated pairs\n" + BODY,
    "no header": BODY,
    "pandas' numbers for names": "0,1,2\n" + BODY,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n"),
    "totals": CLEAN + "Total,,6.5\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it_gives_the_same_pairs(read, form):
    assert read(SAVED_FORMS[form])[0] == PAIRS


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Rated pairs\n" + CLEAN, "line 1 skipped as a title: 'Rated pairs'"),
        (CLEAN.replace("NA,", "\nNA,"), "blank rows skipped: 1 (line 4)"),
        ("Satz,Vergleich,Wert\n" + BODY, "took line 1 for a header"),
        (CLEAN + "x y,z w,\n", "no label: 1 (line 5)"),
        (CLEAN + ",z w,1\n", "empty sentence: 1 (line 5)"),
        (CLEAN + ",,6.5\n", "like a total: 1 (line 5)"),
        (CLEAN + "\ufeff" + CLEAN, "repeats of the header skipped: 1 (line 5)"),
        (CLEAN.encode("cp1252"), "Windows-1252: line 2 has 'Someone’s'"),
        (MIXED_ENCODINGS, "Windows-1252: line 2 has 'cafÃ©'"),
    ],
)
def test_whatever_is_skipped_or_doubtful_gets_a_note(read, content, note):
    assert note in read(content)[1]


def test_a_clean_file_gets_no_note(read):
    assert read(CLEAN + "\n\n")[1] == ""


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize(
    "rows",
    [
        [('"Go home" he said.', 'He said "go home".', 1), ("A cat sits.", "A dog sits.", 0)],
        [('"Never closed.', "It is open.", 1), ("A cat sits.", "A dog sits.", 0)],
        [('"Opened here.', "It is open.", 1), ("A cat sits.", "A dog sits.", 0), ('Closed here."', "It is shut.", 1)],
    ],
)
def test_bare_quotes_are_text_and_swallow_no_rows(read, rows, delimiter):
    assert read("".join(delimiter.join(map(str, row)) + "\n" for row in rows))[0] == rows


@pytest.mark.parametrize("above", [0, 3000])
def test_quotes_in_a_corpus_stay_however_late_they_start(read, above):
    rows = [("A cat sits.", "A dog sits.", 0)] * above + [
        ('"He left.', 'He went."', 1),
        ('"Hi there."', "Good day.", 1),
    ]
    assert read("".join("\t".join(map(str, row)) + "\n" for row in rows))[0] == rows


@pytest.mark.parametrize("delimiter", "\t,")
def test_quoted_fields_hold_delimiters_quotes_and_line_breaks(read, delimiter):
    content = 'a|b|label\r\n"One| two"|"Say ""hi"""|1\r\n"Top\r\nbottom"|Plain text|0\r\n'.replace("|", delimiter)
    assert read(content)[0] == [(f"One{delimiter} two", 'Say "hi"', 1), ("Top\nbottom", "Plain text", 0)]


def test_options_settle_quotes_delimiter_and_rows_to_skip(read):
    assert read('a,b\n"Hi there",Hello you\n', quotes=False)[0] == [('"Hi there"', "Hello you", None)]
    assert read('a\tb\n"Hi there"\tHello you\n', quotes=True)[0] == [("Hi there", "Hello you", None)]
    assert read("x y~z w~1\n" + CLEAN.replace(",", "~"), delimiter="~", skip_rows=1)[0] == PAIRS


def test_only_line_ends_end_a_line(read):
    sentence = "One\x12two\x0cthree\x85four\u2028five"
    assert read(f"{sentence}\tOther text\t1\n")[0] == [(sentence, "Other text", 1)]


def test_windows_1252_is_found_however_late(read):
    assert read(("a,b\n" + "x y,z w\n" * 5000 + "A café,A bar\n").encode("cp1252"))[0][-1][0] == "A café"


def test_another_encoding_must_be_named(read, refusal):
    content = "a,b\nКошка спит,Кот спит\n".encode("cp1251")  # noqa: RUF001
    assert "or Windows-1252. Save the file as UTF-8. Or name its encoding with --encoding." in refusal(content)
    assert read(content, encoding="cp1251")[0][0][0] == "Кошка спит"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no pairs"),
        ("a,b,score\n", "holds no pairs"),
        (CLEAN + "Well, yes,Fine then,3\n", "line 5: 4 fields where 3 are expected"),
        (BODY + "Well, yes,Fine then,3\n", "line 4: 4 fields where 3 are expected"),
        (CLEAN + "Only one,3\n", "line 5: 2 fields where 3 are expected"),
        ("Just one sentence\nAnd another\n", "line 1: expected two columns of sentences"),
        (CLEAN.encode("utf-16")[:-1], "cut off"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or cut off"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR" + b"x" * 40, "not plain text"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old .xls"),
    ],
)
def test_a_damaged_file_is_refused_with_the_line_and_cause(refusal, content, message):
    assert message in refusal(content)


def test_limits_on_sentences_and_lines(read, refusal):
    assert len(read(CLEAN + "x" * 10_000 + ",y,1\n")[0][-1][0]) == 10_000
    assert "line 5: a sentence of 10,001 characters" in refusal(CLEAN + "x" * 10_001 + ",y,1\n")
    assert "line 5: longer than the limit of 1,000,000" in refusal(CLEAN + "x" * 2_000_000)


def test_a_missing_file_is_named(refusal, tmp_path):
    assert "absent.csv: No such file" in refusal(tmp_path / "absent.csv")


def test_curly_quotes_around_fields_are_named(read, refusal):
    content = "a,b,score\n" + "\u201cA man cooks.\u201d,\u201cSomeone cooks.\u201d,\u20131.5\n" * 2
    pairs, notes = read(content)
    assert pairs[0] == ("\u201cA man cooks.\u201d", "\u201cSomeone cooks.\u201d", -1.5)
    assert "Curly quotes" in notes
    assert "line 5: 4 fields" in (problem := refusal(CLEAN + "\u201cWell, yes\u201d,Fine then,3\n"))
    assert "Curly quotes" in problem
