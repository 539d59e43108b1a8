import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from covstudy.core.errors import MAX_COLUMNS, InputError
from covstudy.inputs import read_outcomes, read_pairs
from covstudy.inputs.tables.reader import read_table

CLEAN = "site,age,yaw\nKöln,31,-1.5\nNA,,0.25\n"
EXPECTED = pd.DataFrame(
    {"site": pd.Categorical(["Köln", "NA"]), "age": [31, np.nan], "yaw": [-1.5, 0.25]}
)
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "Excel's plain CSV": CLEAN.encode("cp1252"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "bars": CLEAN.replace(",", "|"),
    "aligned columns": "site  age   yaw\nKöln   31  -1.5\nNA      .  0.25\n",
    "quotes after a space": 'site, age, "yaw"\n "Köln", 31, "-1,5"\n "NA", , "0,25"\n',
    "separate accents": CLEAN.replace("ö", "o\u0308"),
    "R's write.csv": '"","site","age","yaw"\n"1","Köln",31,-1.5\n"2","NA",NA,0.25\n',
    "R's write.table": '"site" "age" "yaw"\n"4" "Köln" 31 -1.5\n"9" "NA" NA 0.25\n',
    "Stata": CLEAN.replace(",,", ",.a,"),
    "SPSS": CLEAN.replace(",,", ",#NULL!,"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Pose study\nExported by Ann, in May\n\n" + CLEAN,
    "padded title": "Pose study,,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": CLEAN.replace("yaw", "yaw,"),
    "trailing separator in one row": CLEAN.replace("0.25", "0.25,"),
    "no last newline": CLEAN.strip(),
    "saved index": ",site,age,yaw\n0,Köln,31,-1.5\n1,NA,,0.25\n",
    "words for missing": CLEAN.replace(",,", ",#N/A,"),
    "infinity": CLEAN.replace(",,", ",-inf,"),
    "typeset minus": CLEAN.replace("-", "−"),
    "quoted decimal commas": 'site,age,yaw\nKöln,31,"-1,5"\nNA,,"0,25"\n',
}


def read_covariates(source):
    return read_table(source).covariates()


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_alike_however_it_was_saved(write, form):
    assert_frame_equal(read_covariates(write(SAVED[form])), EXPECTED)


@pytest.mark.parametrize("comma", [",", ", ", " ", "\t"])
@pytest.mark.parametrize("mark", ["NA", '""', ".", ".b", "#NULL!", '" "'])
def test_no_mark_for_missing_becomes_a_level(write, comma, mark):
    rows = ["x|site", '1e0|"NA"', f"2|{mark}", '3|"a, NA, b"', '4|"a,\u00a0NA, b"']
    site = read_covariates(write("\n".join(rows).replace("|", comma)))["site"]
    assert (list(site.cat.categories), list(site.cat.codes)) == (["NA", "a, NA, b"], [0, -1, 1, 1])


@pytest.mark.parametrize("word", ["€5", "−x", "ÄÖÜ", "Москва", "北京"])
def test_utf8_is_never_taken_for_another_encoding(write, monkeypatch, word):
    for size in range(20, 26):  # Wherever the sample ends.
        monkeypatch.setattr("covstudy.inputs.tables.text.SAMPLE_BYTES", size)
        assert set(read_covariates(write("a,b\n" + f"{word},1\n" * 12))["a"]) == {word}


def test_a_workbook_reads_as_it_looks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["old"]), book.active.append([1])
    sheet = book.create_sheet()
    for row in (["Title"], ["site", "am", "pm"], ["x", 1, 2], [None, 3], ["y", 4], [None, 5, 6]):
        sheet.append(row)
    for cells in ("A1:C1", "A3:A4", "B4:C4"):
        sheet.merge_cells(cells)
    book.active, book.worksheets[0].sheet_state = 1, "hidden"
    book.save(tmp_path / "t.xlsx")
    expected = {"site": pd.Categorical(["x", "x", "y", None]), "am": [1.0, 3, 4, 5]}
    assert_frame_equal(
        read_covariates(tmp_path / "t.xlsx"), pd.DataFrame(expected | {"pm": [2, 3, np.nan, 6]})
    )


def test_workbooks_parquet_and_frames_read_like_text(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Title"], [], ["site", "age", "yaw"], ["Köln", 31, -1.5], ["NA", None, 0.25]):
        book.active.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    EXPECTED.set_axis([5, 3]).to_parquet(tmp_path / "t.parquet")
    mixed = EXPECTED.assign(age=[31, "n/a"])
    for source in (tmp_path / "t.xlsx", tmp_path / "t.parquet", EXPECTED, mixed):
        assert_frame_equal(read_covariates(source), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('a,b\nx,"1,234"\ny,12\n', r"row 2: 'b' is '1,234'.*decimals or thousands"),
        ("a;b\nx;1,234\ny;12\n", "decimals or thousands"),
        ("a;b\nx;1.234\ny;12\n", "decimals or thousands"),
        ("a;b\n0,5;1.234\n0,7;12\n", "decimals or thousands"),
        ("a;b\nx;1,5\ny;2.5\n", "have a point"),
        ('a,b\nx,"1,234.5"\n', "thousands separator"),
        ("a,b\nx,1\n\ny,2\nz,about 3\n", "row 5: 'b' is 'about 3'"),
        ("a,b\nx,12%\ny,5%\n", "'12%'"),
        ("a,b\nx,(1.5)\ny,(2.5)\nz,1\n", "plain number"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "row 4 has 2 cells"),
        ("a,b\nx,1,5\ny,2,5\n", "column 3 has values but no name"),
        ('a,b\n1,"x\n2,y\n3,z\n', "quote"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        pytest.param(
            "город,x\nМосква,1\nКазань,2\n".encode("cp1251"), "Save it as UTF-8", id="Cyrillic"
        ),
        pytest.param(CLEAN.encode("utf-16-le"), "Save it as UTF-8", id="UTF-16 without its mark"),
    ],
)
def test_a_doubtful_table_gets_a_message_that_names_the_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        read_covariates(write(content))


@pytest.mark.parametrize(
    "content", ["b\n1.234\n", "a;b\n0,5;1,234\n", "a;b\n0.5;1.234\n", "a;b\nx;1,234\ny;0,125\n"]
)
def test_other_cells_settle_what_a_mark_means(write, content):
    assert read_covariates(write(content))["b"][0] == 1.234


def test_yes_and_no_keep_their_words_in_one_spelling(write):
    frame = read_covariates(write("a,b\nYes,yes\nNo,none\nNA,yes\nYES,yes\n"))
    assert list(frame["a"].cat.categories) == ["No", "Yes"]
    assert list(frame["a"].cat.codes) == [1, 0, -1, 1]
    assert list(frame["b"]) == ["yes", "none", "yes", "yes"]
    flags = pd.DataFrame({"a": [True, False, None], "b": 1.0})
    assert_frame_equal(read_covariates(flags), read_covariates(write(flags.to_csv(index=False))))


def test_too_many_columns_are_refused(write):
    with pytest.raises(InputError, match="limit is 20,000"):
        read_covariates(write(",".join(f"c{i}" for i in range(MAX_COLUMNS + 2)) + "\n"))


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for name in ("no.csv", "no.xlsx", "no.parquet"):
        with pytest.raises(InputError, match=f"{name} does not exist"):
            read_covariates(tmp_path / name)
    with pytest.raises(InputError, match="folder"):
        read_covariates(tmp_path)


@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=20),
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,"]),
)
def test_numbers_read_back_exactly(tmp_path_factory, values, marks):
    path = tmp_path_factory.mktemp("exact") / "t.csv"
    frame = pd.DataFrame({"x": [0.5, *values], "y": 1.0})
    frame.to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    assert_frame_equal(read_covariates(path), frame, check_exact=True)


@given(
    ids=st.lists(st.text("07NAé=+-@',;\"\t. ", min_size=1).map(str.strip).filter(bool), min_size=2),
    delimiter=st.sampled_from(",;\t"),
)
@example(ids=['0"', "NA"], delimiter=",")
def test_ids_read_back_as_the_text_that_was_guarded(tmp_path_factory, ids, delimiter):
    path = tmp_path_factory.mktemp("ids") / "t.csv"
    guarded = ["'" + name if name[0] in "=+-@'" else name for name in ids]
    frame = pd.DataFrame({"subject": guarded, "ok": np.arange(len(ids)) % 2})
    frame.to_csv(path, sep=delimiter, index=False)
    assert list(read_outcomes(path, "ok").subject) == ids


def test_rows_without_an_outcome_are_dropped_and_counted(write):
    rows = read_outcomes(
        write("Subject,OK,x,blank\n007,TRUE,1,\n7,,2,\nNA,no,3,\n7,1.0,4,\n"), "ok"
    )
    assert (rows.outcome, rows.dropped, list(rows.success)) == ("OK", 1, [True, False, True])
    assert list(rows.subject) == ["007", "NA", "7"]
    assert_frame_equal(rows.covariates, pd.DataFrame({"x": [1.0, 3, 4], "blank": np.nan}))


def test_success_names_group_a_and_all_other_values_are_group_b():
    frame = pd.DataFrame({"error": ["none", "Miss", "other"], "who": [1, 2, 3], "x": 0})
    assert list(read_outcomes(frame, "error", "none", "who").success) == [True, False, False]
    assert list(read_outcomes(frame, "error", "miss").success) == [False, True, False]
    for arguments, message in [
        (["error"], "--success"),
        (["error", "hit"], "but not 'hit'"),
        (["x"], "both successes and failures"),
        (["result"], "--outcome"),
        (["error", "none", "name"], "--subject"),
    ]:
        with pytest.raises(InputError, match=message):
            read_outcomes(frame, *arguments)


def test_pairs_keep_their_names_as_text_and_their_folder(write, tmp_path):
    pairs = read_pairs(write("file_x,file_y,gap\n007,7,3\n"))
    assert pairs.table.to_dict("records") == [{"probe": "007", "target": "7"}]
    assert pairs.folder == tmp_path


def test_a_frames_own_categories_and_long_ids_are_kept():
    frame = pd.DataFrame({"ok": [True, False], "subject": [12345678901.0, 2.0]})
    frame = frame.assign(camera=pd.Categorical([1, 2]), age=pd.cut([5, 15], [0, 10, 20]))
    rows = read_outcomes(frame, "ok")
    assert list(rows.subject) == ["12345678901", "2"]
    assert rows.covariates.to_dict("list") == {"camera": ["1", "2"], "age": ["(0, 10]", "(10, 20]"]}


def test_a_remark_beside_the_first_row_does_not_make_it_the_header(write):
    with pytest.raises(InputError, match="column 4 has values but no name"):
        read_covariates(write("image,sex,site,\na,f,x,check\nb,m,y,\n"))
