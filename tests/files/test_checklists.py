import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest

from propagule import InputError, rank
from propagule.files.checklists import read_checklists
from propagule.files.checklists.darwin_core import without_authors


def read(path, text=None, *, states=False, **options):
    if text is not None:
        path.write_text(text, encoding="utf-8")
    checklist = read_checklists(path, states=states)
    return rank.clean(checklist.frame, where=checklist.where, **options)


def years(records):
    found = records.presence
    return {
        (found.regions[row], found.species[column]): None if np.isnan(year) else year
        for row, column, year in zip(*found.pairs, found.years, strict=True)
    }


@pytest.mark.parametrize(
    "text",
    [
        "region,species,first_record\nNA,Aus bus,1990\nZA,Aus bus,\nZA,Cus dus,\n",
        "Pests\nCountry;Scientific name;First reported\nZA;Cus dus;NA\nZA;Aus bus;\nNA;Aus bus;1990\nNA;Aus bus;1995\n",
        "region,Aus bus,Cus dus,Notes\nNA,1990,0.0,dry\nZA,1.000,1e+00,\n",
        "species,group,ZA,NA\nCus dus,flies,x,\nAus bus,flies,yes,1990\n",
    ],
)
def test_long_and_wide_tables_agree_and_na_is_namibia(tmp_path, text):
    expected = {("NA", "Aus bus"): 1990, ("ZA", "Aus bus"): None, ("ZA", "Cus dus"): None}
    assert years(read(tmp_path / "r.csv", text)) == expected


def test_case_and_spacing_make_no_new_name(tmp_path):
    records = read(
        tmp_path / "r.csv",
        "region,species\nNew Zealand,Aus bus\nNew Zealand,C d\nnew  zealand,AUS\xa0BUS\nFiji,Aus bus",
    )
    assert (records.presence.regions, records.presence.species) == (("Fiji", "New Zealand"), ("Aus bus", "C d"))
    assert records.repeated == 1
    assert '"AUS BUS" as "Aus bus"' in records.cautions()[0]


def test_impossible_years_are_reported_and_undated(tmp_path):
    records = read(tmp_path / "r.csv", "region,species,year\nA,a,19\nA,b,2999\nA,c,-9999\nA,d,1920s\nA,e,soon\n")
    assert list(years(records).values()) == [None, None, None, 1929, None]
    assert '4 impossible years counted as undated: "19" (r.csv, row 2)' in records.cautions()[0]


STATUSES = "region,species,status\nA,a,Present\nA,b,Eradicated\nA,c,casual\nB,b,\nB,a,native\nB,c,Intercepted\n"


def test_statuses_are_counted_and_natives_are_no_candidates(tmp_path):
    records = read(tmp_path / "r.csv", STATUSES)
    assert records.dropped == {"Eradicated": 1, "Intercepted": 1, "native": 1}
    assert records.without_status == 1
    assert records.presence.candidates.tolist() == [[False, True, False], [False, False, True]]
    ruled = read(tmp_path / "r.csv", count=["intercepted"], drop=["Casual"])
    assert set(years(ruled)) == {("A", "a"), ("B", "b"), ("B", "c")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("region,species,status\nA,a,present\nA,b,seen\n", r'(?s)row 3: the status "seen".*established.*eradicated'),
        ("region,species,status\nA,a,absent\n", "No record has a status that counts"),
        ("region,species\nA,a\n,b\n", "row 3: the region is missing"),
        ("region,organism\nA,a\n", 'row 2, column "organism".*name a column "species"'),
        ("region,a,b\nA,1,0\nB,7,1\n", 'row 3, column "a": "7" is not 1, 0 or a year'),
        ("region,a,Total\nA,1,1\n", '"Total" is not the name of a species'),
        ("region\nA\n", 'Add a "species" column'),
        ("region,a\nA,0\n", "No record"),
    ],
)
def test_bad_tables_are_refused_by_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "r.csv", text)


def test_too_many_regions_are_refused():
    with pytest.raises(InputError, match="limit of 20,000"):
        rank.clean(pl.DataFrame({"region": [f"r{number}" for number in range(20_001)], "species": "a"}))


def test_pandas_gaps_and_float_years_are_read():
    frame = pd.DataFrame({"region": ["A", "B"], "species": ["a", "a"], "first_record": [1990.0, np.nan]})
    assert years(records := rank.clean(frame)) == {("A", "a"): 1990, ("B", "a"): None}
    assert not records.impossible_years


def test_eppo_exports_take_the_species_from_the_file_name(tmp_path):
    header = "continent,country,state,country code,state code,Status\n"
    (tmp_path / "eppo_aus_bus.csv").write_text(
        f'{header}Africa,Namibia,,NA,,"Present, no details"\nAmerica,Brazil,,BR,,"Present, widespread"\n'
        'America,Brazil,Bahia,BR,ba,"Present, no details"\nEurope,Italy,,IT,,Transient\n'
    )
    (tmp_path / "distribution_CUSDU.csv").write_text(f'{header}Africa,Namibia,,NA,,"Absent, pest eradicated"\n')
    records = read(tmp_path)
    assert set(years(records)) == {("Brazil", "Aus bus"), ("Namibia", "Aus bus")}
    assert records.dropped == {"Absent, pest eradicated": 1, "Transient": 1}
    assert records.presence.find("NA") == [1]
    assert read(tmp_path, states=True).presence.regions == ("Brazil: Bahia", "Namibia")


def test_a_cabi_style_table_has_headings_and_states(tmp_path):
    text = (
        'Continent/Country/Region,Distribution,First Reported\nAfrica,,\nKenya,"Present, Localized",2003\n'
        'Oceania,,\nAustralia,Present,\n- Victoria,Present,1998\nFiji,"Present, Transient under eradication",\n'
    )
    assert years(read(tmp_path / "Aus bus.csv", text)) == {("Australia", "Aus bus"): 1998, ("Kenya", "Aus bus"): 2003}
    assert "never tried on a real CABI file" in read_checklists(tmp_path / "Aus bus.csv").cautions[0]


@pytest.mark.parametrize("text", ["country,state,state code\nBrazil,Bahia,ba\n", "Continent/Country/Region\nKenya\n"])
def test_an_export_without_its_statuses_says_so(tmp_path, text):
    with pytest.raises(InputError, match="has no statuses"):
        read(tmp_path / "Aus bus.csv", text)


def archive(path, **changes):
    def table(tag, kind, key, terms):
        fields = "".join(f'<field index="{n}" term="http://x/{term}"/>' for n, term in enumerate(terms, start=1))
        layout = r'fieldsTerminatedBy="\t" fieldsEnclosedBy=""'
        files = f"<files><location>{kind}.txt</location></files>"
        return f'<{tag} {layout} rowType="http://x/{kind}">{files}<{key} index="0"/>{fields}</{tag}>'

    taxon = table("core", "Taxon", "id", ["scientificName", "acceptedNameUsage", "kingdom", "class"])
    places = table("extension", "Distribution", "coreid", ["countryCode", "establishmentMeans", "eventDate"])
    members = {
        "meta.xml": f'<archive xmlns="http://rs.tdwg.org/dwc/text/">{taxon}{places}</archive>',
        "Taxon.txt": '1\tAus old L.\tAus bus Mill.\tAnimalia\tInsecta\n2\tCus dus "Hort.\t\tPlantae\t\n3\tE f\t\t\t',
        "Distribution.txt": "2\tNA\tAlien\t\n1\tNA\tintroduced\t1985/1986\n3\tNA\tNative\t\n",
    }
    with zipfile.ZipFile(path, "w") as zipped:
        for name, text in (members | changes).items():
            if text is not None:
                zipped.writestr(name, text)
    return path


def test_a_darwin_core_archive_is_joined_and_filtered_by_any_rank(tmp_path):
    path = archive(tmp_path / "dwca.zip")
    assert years(read(path)) == {("NA", "Aus bus"): 1986, ("NA", "Cus dus"): None}
    assert read(path, groups=["insecta"]).presence.species == ("Aus bus",)
    with pytest.raises(InputError, match='Did you mean "Insecta"'):
        read(path, groups=["insects"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"meta.xml": None}, "not one table"),
        ({"meta.xml": "<archive"}, "cannot be read"),
        ({"Taxon.txt": None}, "cannot be read"),
        ({"Distribution.txt": "1\tNA"}, "row 1: it has fewer cells"),
        ({"Distribution.txt": "9\tNA\t\t"}, "the species is missing"),
    ],
)
def test_a_damaged_archive_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read(archive(tmp_path / "dwca.zip", **changes))


@pytest.mark.parametrize(
    ("name", "bare"),
    [
        ("Leucaena leucocephala (Lam.) de Wit", "Leucaena leucocephala"),
        ("Lepus europaeus occidentalis de Winton, 1898", "Lepus europaeus occidentalis"),
        ("Crocosmia ×crocosmiiflora (Lemoine) N.E.Br.", "Crocosmia × crocosmiiflora"),
        ("Aus bus Hook. f. ex Benth.", "Aus bus"),
        ("Tomato yellow leaf curl China virus", "Tomato yellow leaf curl China virus"),
    ],
)
def test_authors_are_removed(name, bare):
    assert without_authors(name) == bare


def cleaned(tmp_path, text):
    (path := tmp_path / "records.csv").write_text(text)
    checklist = read_checklists(path)
    return rank.clean(checklist.frame), checklist


@pytest.mark.parametrize("no", ["0", "No", ""])
def test_a_long_table_s_zeros_are_not_presences(tmp_path, no):
    records, _ = cleaned(tmp_path, f"region,species,present\nA,a,1\nA,b,{no}\nB,b,1\n")
    assert records.presence.present.tolist() == [[True, False], [False, True]]


def test_a_long_table_without_its_regions_is_not_taken_for_a_wide_one(tmp_path):
    with pytest.raises(InputError, match='no column "region"'):
        cleaned(tmp_path, "species,first_record,status\na,1990,present\nb,1991,present\n")


@pytest.mark.parametrize(
    "text",
    ["species,A,Bare\na,1,0\n", "region,a\nA,1\nBare,0\n", "region,species,status\nA,a,present\nBare,a,absent\n"],
)
def test_a_region_with_no_species_is_named(tmp_path, text):
    records, checklist = cleaned(tmp_path, text)
    assert "have no list: Bare." in " ".join([*checklist.cautions, *records.cautions()])


def test_an_export_without_statuses_is_refused(tmp_path):
    with pytest.raises(InputError, match="has no statuses"):
        read(tmp_path / "Aus_bus.csv", "country,state,country code,state code,Status\nPeru,,PE,,\n")


def test_a_presence_that_another_row_denies_is_named(tmp_path):
    text = (
        "region,species,status,state\nFiji,Aus bus,present,\nFiji,aus bus,eradicated,\nFiji,Aus bus,intercepted,\n"
        "Brazil,Aus bus,present,Bahia\nBrazil,Aus bus,absent,Acre\nMali,Aus bus,absent,\n"
    )
    records = read(tmp_path / "r.csv", text)
    assert records.disputed == ['aus bus in Fiji ("eradicated", r.csv, row 3)']
    assert any(records.disputed[0] in caution for caution in records.cautions())


def test_a_year_may_have_an_exponent(tmp_path):
    assert years(read(tmp_path / "r.csv", "region,species,year\nFiji,a,1.98e+03")) == {("Fiji", "a"): 1980}
