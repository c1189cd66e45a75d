"""What spreadsheets and people add to a table, and names that must come back from our own files unchanged."""

import zipfile

import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from propagule import InputError
from propagule.files import grids
from propagule.files.checklists import read_checklists
from propagule.files.output import write_csv
from propagule.files.tables import Column, read_table

COLUMNS = [Column("site"), Column("count", "integer")]
CLEAN = "site,count\nHill Top,1\nCreek,2\n"
ROWS = [("Hill Top", 1), ("Creek", 2)]


@pytest.fixture(params=["row by row", "large"])
def read(request, tmp_path, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(grids, "_LARGE_TEXT", 0)

    def read(text, columns=COLUMNS, **more):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "t.csv", columns, **more)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "Source: our traps\n",
        CLEAN + "Notes:,\nchecked in May,\n,\n",
        CLEAN + ',\n"Counted by the owner, after heavy rain",\n',
        CLEAN + "* trap was damaged,\n",
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("Creek", "site,count\nCreek"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.replace("Creek,2", "\u200bCreek\0,\u00a02\u200b"),
    ],
)
def test_what_people_add_to_a_table_changes_nothing(read, text):
    assert read(text).frame.rows() == ROWS


def test_blank_rows_keep_their_numbers_and_hide_no_short_row(read):
    assert read(CLEAN.replace("Creek", "\n\nCreek")).rows.tolist() == [2, 5]
    with pytest.raises(InputError, match="row 4: 1 cell"):
        read(CLEAN.replace("Creek", "\nLow\nCreek"))


def test_a_last_row_that_may_be_data_is_not_taken_for_a_note(read):
    assert read(CLEAN + "\nLow Road,\n").frame.rows() == [*ROWS, ("Low Road", None)]
    assert read(CLEAN + '"Low\nNote: wet",3').frame.rows() == [*ROWS, ("Low\nNote: wet", 3)]
    with pytest.raises(InputError, match="row 4: 1 cell"):
        read(CLEAN + "Low Road\n")


def test_a_row_like_the_header_is_data_if_its_words_are_values_too(read):
    assert len(read("aphid,mite\naphid,mite\naphid,none\nnone,mite", [], others=Column("")).frame) == 3


def test_a_percentage_is_read_only_where_it_can_mean_one_thing(read):
    assert read("p;q\n0,5 %;a\n0,25;b", [Column("p", "number", proportion=True)]).frame["p"].to_list() == [0.005, 0.25]
    with pytest.raises(InputError, match='"5%" is a percentage'):
        read("p\n5%", [Column("p", "number")])


def test_merged_labels_hold_for_each_row_but_merged_numbers_do_not(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:C1", "Survey")
        sheet.write_row("A2", ["site", "count", "status"])
        sheet.write_column("A3", ["Hill", "Creek"])
        sheet.merge_range("B3:B4", 7)
        sheet.merge_range("C3:C4", "absent")
        sheet.merge_range("A6:C6", "Source: our traps")
    frame = read_table(tmp_path / "t.xlsx", [*COLUMNS, Column("status")]).frame
    assert frame.rows() == [("Hill", 7, "absent"), ("Creek", None, "absent")]


def test_a_sheet_of_notes_is_no_rival_to_a_table_of_any_columns(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet().write_column("A1", ["About", "Counted in May"])
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["a", "b"])
        sheet.write_row("A2", ["x", "y"])
    assert read_table(tmp_path / "t.xlsx", [], others=Column("")).frame.rows() == [("x", "y")]


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def test_a_zip_of_one_table_is_read_within_the_limit(tmp_path, monkeypatch):
    path = zipped(tmp_path / "t.zip", {"t/t.csv": CLEAN + "\n" * 2000, "__MACOSX/t/._t.csv": "x"})
    assert read_table(path, COLUMNS).frame.rows() == ROWS
    assert len(read_checklists(zipped(tmp_path / "r.zip", {"r.csv": "region,species\nFiji,Aus bus"})).frame) == 1
    with pytest.raises(InputError, match=r"holds a\.csv and b\.csv"):
        read_table(zipped(tmp_path / "two.zip", {"a.csv": CLEAN, "b.csv": CLEAN}), COLUMNS)
    monkeypatch.setattr(grids, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="unzipped, is past the limit"):
        read_table(path, COLUMNS)


def test_a_wide_table_may_use_signs(tmp_path):
    (tmp_path / "t.csv").write_text("region,a,b\nFiji,+,-\nMali,０,１", encoding="utf-8")
    assert read_checklists(tmp_path / "t.csv").frame["region", "species"].rows() == [("Fiji", "a"), ("Mali", "b")]


@given(st.lists(st.text("'=+-@1eA.", min_size=1, max_size=4), min_size=2, max_size=5, unique=True))
def test_a_name_that_we_wrote_is_read_back_as_it_was(tmp_path, names):
    heading, *cells = names
    write_csv(pl.DataFrame({heading: cells, "n": 1}), tmp_path / "t.csv")
    assert read_table(tmp_path / "t.csv", [Column(heading), Column("n")]).frame[heading].to_list() == cells


def test_a_cell_reference_is_not_taken_for_a_number(tmp_path):
    write_csv(pl.DataFrame({"id": ["-E5", "-1E5", "-12", "-"]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ["id", "'-E5", "-1E5", "-12", "-"]
