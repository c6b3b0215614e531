import json
from datetime import date

import pytest
from openpyxl import Workbook

from models.tables.table import TableError
from service.actions.retrieving import Wanted, read_list
from tests.support.sites import run
from workers.network.querying import FoundStudy


def listed(tmp_path, text):
    (tmp_path / "list.csv").write_text(text, "utf-8")
    return read_list(tmp_path / "list.csv")[0]


@pytest.mark.parametrize(
    "text",
    [
        "patient_id\n007\nAB 1\n",
        "\ufeffPatient ID\r\n007\r\n\r\n AB\N{NO-BREAK SPACE}1 \r\n007\r\n",
        'Our cohort;;\nName;PATIENT-ID;Issuer\n"Doe; J";\'007;n/a\nRoe;AB 1;\n',
    ],
)
def test_a_list_is_read_as_people_save_it(tmp_path, text):
    assert listed(tmp_path, text) == [Wanted("007"), Wanted("AB 1")]


def test_excel_keeps_the_ids_and_dates_that_it_shows(tmp_path):
    book = Workbook()
    for row in (["Patient ID", "From date"], [7, date(2020, 2, 1)], [12345678901, None]):
        book.active.append(row)
    book.active["A2"].number_format = "0000"
    book.save(tmp_path / "list.xlsx")
    assert read_list(tmp_path / "list.xlsx") == ([Wanted("0007", "", date(2020, 2, 1)), Wanted("12345678901")], [])


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ("A*,,", "row 2, column patient_id"),
        ("A,,\nB?,,", "row 3, column patient_id"),
        ("A\\B,,", "backslash"),
        (",2020-01-01,", "the ID is missing"),
        ("A,2021-01-01,2020-01-01", "before from_date"),
        ("A,01/02/2020,", "day first or month first"),
        ("", "lists no patient"),
    ],
)
def test_a_row_that_could_fetch_the_wrong_things_is_refused(tmp_path, rows, fault):
    with pytest.raises(TableError, match=fault):
        listed(tmp_path, f"patient_id,from_date,until_date\n{rows}\n")


def test_either_date_column_shows_whether_the_day_comes_first(tmp_path):
    wanted = listed(tmp_path, "patient_id,from_date,until_date\nA,05/01/2024,25/06/2024\n")
    assert wanted == [Wanted("A", "", date(2024, 1, 5), date(2024, 6, 25))]


def test_the_command_takes_the_pacs_that_serve_was_given_and_first_names_the_columns_it_does_not_use(tmp_path):
    served = json.dumps([{"ae_title": "PACS", "host": "127.0.0.1", "port": 1}])
    (tmp_path / "options.json").write_text(json.dumps({"DELTAOMICS_DESTINATIONS": served}))
    (tmp_path / "list.csv").write_text("MRN,Issuer,Start date,Until date\nA,,2024-01-01,\n")
    said = run("retrieve", tmp_path / "list.csv", "--column", "mrn", "--home", tmp_path, status=1).stderr.splitlines()
    assert said[0].startswith("Columns not used: Start date.")
    assert "The service is not running" in said[1]


def test_both_days_are_included_and_what_the_pacs_does_not_say_rules_nothing_out():
    wanted = Wanted("A", "Here", date(2020, 1, 2), date(2020, 1, 3))
    assert [wanted.covers(FoundStudy("1", "HERE", date(2020, 1, day))) for day in (1, 2, 3, 4)] == [
        False,
        True,
        True,
        False,
    ]
    assert [wanted.covers(FoundStudy("1", issuer, None)) for issuer in ("", "THERE")] == [True, False]
