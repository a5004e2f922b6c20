"""Tables as people save them give the records of the clean table, or a message."""

import csv
import gzip
import io
import json

import pytest

from engine.data import tables
from engine.data.preview import preview
from engine.data.records import Reader
from engine.errors import InputError
from engine.jobs import quietly
from engine.recipe import DataSpec, load_recipe, with_data

ROWS = [
    ["Where is my card, then?", "NA"],
    ['He said "no"; twice', "null"],
    ["two\nlines", "007"],
    ["Café at 5 €", "NA"],
    ["one\u2028line", "null"],
]
HEADER = ["text", "label"]
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


CLEAN = written([HEADER, *ROWS])
LINES = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in OBJECTS)
SAVED = {
    "clean.csv": CLEAN,
    "excel.csv": "\ufeff" + written([HEADER, *ROWS], delimiter=";").replace("\n", "\r\n"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "declared.csv": "sep=|\n" + written([HEADER, *ROWS], delimiter="|"),
    "title.csv": "Support tickets\nExported on Monday, by hand\n\n" + CLEAN + ",\n\n",
    "padded.csv": written([[" Text ", "LABEL ", "", ""]] + [[*row, "", ""] for row in ROWS]),
    "joined.csv": written([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "numbered.csv": written([["", "label", "text"]] + [[n, b, a] for n, (a, b) in enumerate(ROWS)]),
    "headless.csv": written(ROWS),
    "label-first.csv": written([row[::-1] for row in ROWS]),
    "quoted.tsv": written([HEADER, *ROWS], delimiter="\t"),
    "tabs.txt": written([HEADER, *ROWS], delimiter="\t"),
    "commas.tsv": CLEAN,
    "lines.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "lines.json": LINES,
    "list.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"version": 2, "data": OBJECTS}),
    "columns.json": json.dumps({name: [item[name] for item in OBJECTS] for name in HEADER}),
    "pandas.json": json.dumps({k: {n: o[k] for n, o in enumerate(OBJECTS)} for k in HEADER}),
    "packed.CSV.gz": CLEAN,
    "packed.jsonl.gz": LINES,
}


def save(folder, name, content):
    content = content if isinstance(content, bytes) else content.encode()
    (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder / name


def read(path, objective="classify", target=None, **settings):
    reader = Reader(DataSpec(**settings), objective, quietly)
    rows = [["".join(text), second or label] for text, second, label in reader.rows(path, target)]
    return rows, " ".join(reader.notes)


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_records(tmp_path, name):
    assert read(save(tmp_path, name, SAVED[name]))[0] == ROWS


def test_parquet(tmp_path):
    import pyarrow.parquet

    columns = {"text": ["a b", None, "c d"], "label": [1, 0, 10]}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    rows, notes = read(tmp_path / "a.parquet")
    assert rows == [["a b", "1"], ["c d", "10"]]
    assert "row 2" in notes


@pytest.mark.parametrize("name", ["a.parquet.gzip", "a.parquet.gz", "a.parq"])
def test_parquet_as_pandas_writes_it(tmp_path, name):
    import pyarrow.parquet

    at = pyarrow.array([1_700_000_000_123_456_789] * 3, pyarrow.timestamp("ns"))
    text = pyarrow.array(["a b", "c d", "e f"]).dictionary_encode()
    label = pyarrow.array([1, float("nan"), 0.1], pyarrow.float32())
    table = pyarrow.table([at, at, text, label], names=["at", "at", "text", "label"])
    with (tmp_path / name).open("wb") as file:
        pyarrow.parquet.write_table(table, file, compression="gzip")
    assert read(tmp_path / name)[0] == [["a b", "1"], ["e f", "0.1"]]


def test_a_long_whole_number_beside_a_gap_keeps_its_digits(tmp_path):
    import pyarrow.parquet

    table = pyarrow.table({"text": ["a b", "c d"], "label": [12345678901.0, None]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet")[0] == [["a b", "12345678901"]]


def test_a_parquet_column_that_is_not_utf8_is_named(tmp_path):
    import pyarrow.parquet

    text = pyarrow.array([b"caf\xe9"]).view(pyarrow.string())
    pyarrow.parquet.write_table(pyarrow.table({"text": text}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"column text of a\.parquet"):
        read(tmp_path / "a.parquet")


def test_gzip_is_known_by_its_content_and_not_by_its_name(tmp_path):
    (tmp_path / "unpacked.csv.gz").write_bytes(CLEAN.encode())
    (tmp_path / "packed.csv").write_bytes(gzip.compress(CLEAN.encode()))
    assert read(tmp_path / "unpacked.csv.gz")[0] == read(tmp_path / "packed.csv")[0] == ROWS


def test_a_huge_cell_is_read_and_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    rows = [["word " * 40_000 + "end", "long"], *ROWS]
    path = save(tmp_path, "a.csv", written([HEADER, *rows]))
    assert read(path)[0] == rows
    monkeypatch.setattr(tables, "LONGEST_LINE", 150_000)
    with pytest.raises(InputError, match=r"Line 2 .* limit"):
        read(path)


def test_quote_marks_between_tabs_are_text(tmp_path):
    rows = [['"Stop.', "Alto."], ["Go on.", "Sigue."], ['Now," he said.', '"Ya", dijo.']]
    path = save(tmp_path, "a.tsv", "".join("\t".join(row) + "\n" for row in rows))
    assert read(path, "translate")[0] == rows


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_then_read(tmp_path, encoding):
    path = save(tmp_path, "a.csv", written([HEADER, *ROWS[:4]]).encode(encoding))
    with pytest.raises(InputError, match=r"a\.csv.*data\.encoding"):
        read(path)
    assert read(path, encoding=encoding)[0] == ROWS[:4]


def test_a_doubtful_header_is_asked_about(tmp_path):
    path = save(tmp_path, "a.tsv", "cat\tgato\ndog\tperro\nhorse\tcaballo\n")
    with pytest.raises(InputError, match=r"data\.header"):
        read(path, "translate")
    assert [len(read(path, "translate", header=h)[0]) for h in (False, True)] == [3, 2]
    look = preview(with_data(load_recipe("translator-tiny"), path))
    assert look.rows[0] == ["cat", "gato"]
    assert "data.header" in look.problem


def test_a_guessed_header_is_reported(tmp_path):
    rows = [[f"Wo ist Karte {n}?", "ab"[n % 2]] for n in range(20)]
    found, notes = read(save(tmp_path, "a.csv", written([["Frage", "Art"], *rows])))
    assert found == rows
    assert "Frage, Art" in notes


def test_doubtful_columns_are_asked_about_and_chosen_by_name_or_number(tmp_path):
    rows = [[f"Text {n}.", "ab"[n % 2], "xyz"[n % 3]] for n in range(12)]
    path = save(tmp_path, "a.csv", written([["text", "mood", "team"], *rows]))
    with pytest.raises(InputError, match=r"mood, team.*data\.label_column"):
        read(path)
    assert read(path, label_column="Team")[0] == [[a, c] for a, _, c in rows]
    assert read(path, label_column=2)[0] == [[a, b] for a, b, _ in rows]
    with pytest.raises(InputError, match="no column colour"):
        read(path, label_column="colour")


def test_rows_with_an_empty_cell_are_reported_by_line(tmp_path):
    rows, notes = read(save(tmp_path, "a.csv", "text,label\na b,x\n,y\nc d\ne f,y\n"))
    assert rows == [["a b", "x"], ["e f", "y"]]
    assert "2 records" in notes and "line 3, 4" in notes


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "text,label\n", "empty"),
        ("a.csv", "text,label\na b,x\nwell, no,y\nc d,x\n", "Line 3 .* 3 cells"),
        ("a.csv", 'text,label\na b,x\n"open,y\nc d,x\n', "line 3"),
        ("a.csv", "text\na b\nc d\n", "one column"),
        ("a.csv", bytes(range(128)) * 9, "binary"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": \n', "Line 2 .* JSON"),
        ("a.json", "[" * 100_000, "JSON"),
        ("a.parquet", "not so", "Parquet"),
        ("a.xlsx", "PK", "Save .* CSV"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_tables_are_refused_by_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, name, content))


def test_a_cut_off_gzip_file_is_refused(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(CLEAN.encode())[:-12])
    with pytest.raises(InputError, match="gzip"):
        read(tmp_path / "a.csv.gz")


def test_parallel_files_split_at_newlines_only_and_must_match(tmp_path):
    source = save(tmp_path, "a.en", "a\tb\nc\u2028d\x85e\n\nf\n\n")
    rows, notes = read(source, "translate", save(tmp_path, "a.de", "A\r\nC\r\nlost\r\nF"))
    assert rows == [["a\tb", "A"], ["c\u2028d\x85e", "C"], ["f", "F"]]
    assert "line 3" in notes
    with pytest.raises(InputError, match=r"5 lines and b\.de has 2"):
        read(source, "translate", save(tmp_path, "b.de", "A\nC\n"))


def test_a_folder_of_text_files_for_each_class(tmp_path):
    for name in ("bad/1.txt", "good/1.txt", "good/.DS_Store", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        save(tmp_path, name, name)
    rows, notes = read(tmp_path)
    assert rows == [["bad/1.txt", "bad"], ["good/1.txt", "good"]]
    assert "notes.txt" in notes
