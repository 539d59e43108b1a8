"""Dates are read the same however they were saved, or refused with the cause."""

from datetime import date, datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from covstudy.core.errors import InputError
from covstudy.inputs.tables.reader import read_table

DAYS = [datetime(2024, 1, 31), datetime(2023, 2, 3), datetime(1955, 9, 1)]
FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y:%m:%d", "%d/%m/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y"),
    *("%d-%m-%Y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"),
]


def read_covariates(source):
    return read_table(source).covariates()


def read(*cells):
    return read_covariates(pd.DataFrame({"taken": cells, "x": 1}))["taken"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.datetimes(datetime(1960, 1, 1), datetime(2024, 1, 1)), max_size=4),
    st.sampled_from(FORMATS),
    st.sampled_from([" %H:%M:%S.%f", "T%H:%M:%S.%fZ", " %I:%M:%S.%f %p"]),
)
def test_what_strftime_writes_is_read_back(moments, day, time):
    moments += DAYS
    assert list(read(*(moment.strftime(day + time) for moment in moments))) == moments
    assert list(read(*(moment.strftime(day) for moment in DAYS))) == DAYS


def test_every_kind_of_file_gives_the_same_dates(tmp_path):
    moments = pd.Series([*DAYS, None, datetime(2024, 5, 6, 7, 8, 9)], dtype="M8[us]", name="taken")
    frame = moments.to_frame().assign(x=1)
    zoned = frame.assign(taken=moments.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"))
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    frame.astype({"taken": "M8[ns]"}).to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", sep=";", date_format="%d.%m.%Y %H:%M:%S")
    zoned.tail(2).to_csv(tmp_path / "zoned.txt")
    for source in (frame, zoned, *tmp_path.glob("a.*")):
        pd.testing.assert_series_equal(read_covariates(source)["taken"], moments)
    assert read_covariates(tmp_path / "zoned.txt")["taken"][1] == moments[4]
    assert read(date(2024, 1, 31), None)[0] == read("1/31/24", "NA")[0] == DAYS[0]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/2024", "03/04/2024"], "row 1: 'taken' is '03/04/2024'.*which number is the day"),
        (["24-01-31", "24-02-15"], "which number is the day"),
        (["31/01/2024", "30/01/2024", "01/29/2024"], "row 2.*another order"),
        (["2024-01-31", "2024-02-30"], "row 1.*a date is expected"),
        (["2024-01-31", "2024-01-30", "soon"], "row 2.*a date is expected"),
    ],
)
def test_doubtful_dates_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        read(*cells)


@pytest.mark.parametrize(
    "cells", [["1.2.10", "1.3.11"], ["40-47-84", "20-00-00"], ["a", "b", "2024-01-31"], ["May"]]
)
def test_labels_that_resemble_dates_stay_labels(cells):
    assert list(read(*cells)) == cells
