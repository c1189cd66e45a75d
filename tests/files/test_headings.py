import gzip

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from xlsxwriter import Workbook

from propagule import InputError
from propagule.files.headings import copy_with_headings, name_of_copy, read_as_text
from propagule.files.tables import Column, ReadOptions, read_table, watched_by

ROWS = [["Seen 2025"], [], ["See", "Fläche", "Notiz"], ["007", "1,5", 'a; "b"'], [], ["Müritz", "112,6", ""]]
TEXT = 'Seen 2025\n\nSee;Fläche;Notiz\n007;1,5;"a; ""b"""\n\nMüritz;112,6;\n'
WANTED = [Column("site_id"), Column("area", "number")]
RENAMES = {"See": "site_id", "Fläche": "area"}


def saved(path):
    if path.suffix == ".xlsx":
        with Workbook(path) as workbook:
            workbook.add_worksheet("Notes").write(0, 0, "Read me")
            sheet = workbook.add_worksheet("Lakes")
            for number, row in enumerate(ROWS):
                sheet.write_row(number, 0, row)
    elif path.suffix == ".parquet":
        pl.DataFrame({"See": ["007", None, "Müritz"], "Fläche": [1.5, None, 112.6]}).write_parquet(path)
    else:
        path.write_bytes(gzip.compress(TEXT.encode()) if path.suffix == ".gz" else TEXT.encode("cp1252"))
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, ReadOptions()) for name in ("a.csv", "a.csv.gz", "a.xlsx", "a.parquet")]
    + [("a.csv", ReadOptions(encoding="cp1252")), ("a.xlsx", ReadOptions(sheet="lakes"))],
)
def test_a_copy_reads_as_the_table_does(tmp_path, name, options):
    path = saved(tmp_path / name)
    copy = tmp_path / "copy" / name_of_copy(path)
    copy_with_headings(path, copy, RENAMES, options)
    table = read_table(copy, WANTED, options)
    assert_frame_equal(table.frame, pl.DataFrame({"site_id": ["007", "Müritz"], "area": [1.5, 112.6]}))
    original = read_table(path, [Column("See")], options)
    assert table.rows.tolist() == original.rows.tolist()
    assert table.cells.rows() == original.cells.rows()


def test_a_copy_is_as_ambiguous_as_its_table(tmp_path):
    (path := tmp_path / "a.csv").write_text("See;Fläche\nA;1.250\n", encoding="utf-8")
    copy_with_headings(path, tmp_path / "b.csv", RENAMES, ReadOptions())
    with pytest.raises(InputError, match="--decimal"):
        read_table(tmp_path / "b.csv", WANTED)


@pytest.mark.parametrize(
    ("renames", "said"), [({"Lake": "site_id"}, 'no column "Lake"'), ({"See": "Notiz"}, "same name")]
)
def test_impossible_renames_are_refused(tmp_path, renames, said):
    with pytest.raises(InputError, match=said):
        copy_with_headings(saved(tmp_path / "a.csv"), tmp_path / "b.csv", renames, ReadOptions())


def test_a_table_with_none_of_the_names_is_found_on_the_widest_sheet(tmp_path):
    assert read_as_text(saved(tmp_path / "a.xlsx"), WANTED, ReadOptions()).cells.columns == ROWS[2]


def test_a_watcher_hears_of_tables_read_and_refused(tmp_path):
    path, heard = saved(tmp_path / "a.csv"), []
    with watched_by(lambda *told: heard.append(told)):
        table = read_table(path, [Column("See")])
        with pytest.raises(InputError):
            read_table(path, WANTED)
    read_table(path, [Column("See")])
    assert heard == [(path, [Column("See")], table), (path, WANTED, None)]
