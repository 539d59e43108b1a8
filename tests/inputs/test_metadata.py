import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from covstudy import inputs
from covstudy.core.errors import InputError
from covstudy.inputs import Dataset, read_eyes, read_source

IMAGES = pd.DataFrame(
    {"image": ["1/a.png", "1/b.png", "2/a.png", "3/a.png"], "subject": ["1", "1", "2", "3"]}
)


def read_metadata(source, images):
    return inputs.read_metadata(source, Dataset("set", images, images[[]]))


def test_a_sheet_by_image_is_aligned_and_loses_the_columns_that_repeat_its_key(write):
    sheet = "photo,Subject ID,copy,site\n2\\a.jpg,2,2/a,x\n1\\a.jpg,1,1/a,y\n9\\a.jpg,9,9/a,z\n"
    frame, notes = read_metadata(write(sheet), IMAGES)
    assert list(frame) == ["site"]
    assert list(frame["site"].cat.categories) == ["x", "y"]
    assert list(frame["site"].cat.codes) == [1, -1, 0, -1]
    assert notes == [
        "table.csv: its column 'photo' was taken to name the images.",
        r"Left out of table.csv, matching no image: 1 of its 3 names, such as '9\\a.jpg'.",
        "table.csv has no row, and so no values, for 2 images, such as 1/b.png.",
    ]


def test_a_sheet_by_subject_is_noted_only_for_the_subjects_that_it_lacks(write):
    assert read_metadata(write("subject,age\n1,5\n2,6\n3,7\n"), IMAGES)[1] == []
    assert read_metadata(write("subject,age\n2,6\n3,7\n"), IMAGES)[1] == [
        "table.csv has no row, and so no values, for the subject 1."
    ]


@given(st.permutations(range(3)), st.permutations(["subject", "row", "age"]))
def test_a_sheet_by_subject_joins_on_its_key_and_not_on_numbers_that_look_alike(rows, columns):
    sheet = pd.DataFrame({"subject": [2, 1, 8], "row": [1, 2, 3], "age": [20, 10, 80]})
    frame, _ = read_metadata(sheet.loc[rows, columns], IMAGES)
    assert_array_equal(frame["age"], [10, 10, 20, np.nan])


def test_the_key_may_have_any_name_or_be_the_index():
    by_number = pd.DataFrame({"participant": ["3.0", "2.0", "1.0"], "age": [30, 20, 1]})
    assert list(read_metadata(by_number, IMAGES)[0]["age"]) == [1, 1, 20, 30]
    by_index = pd.DataFrame({"x": [1, 2, 3, 4]}, IMAGES["image"].tolist()[::-1])
    assert list(read_metadata(by_index, IMAGES)[0]["x"]) == [4, 3, 2, 1]


def test_what_ofiq_could_not_measure_is_missing(write):
    header = "Filename;Yaw;Roll;Tilt;Yaw.scalar;Roll.scalar;time;\n"
    frame, _ = read_metadata(write(f"{header}../x/1/a.png;0;0;-1;-1;9;5\n1/b.png;;;0\n"), IMAGES)
    assert_array_equal(frame.iloc[0], [np.nan, 0, -1, np.nan, 9, 5])
    assert frame.iloc[1].isna().all()


def test_a_column_that_is_called_the_key_beats_one_that_matches_more():
    images = pd.DataFrame({"image": ["a", "b", "c"], "subject": ["ann", "bo", "cy"]})
    sheet = pd.DataFrame(
        {"twin": ["bo", "ann", "cy"], "subject": ["ann", "bo", "di"], "x": [1, 2, 3]}
    )
    assert_array_equal(read_metadata(sheet, images)[0]["x"], [1, 2, np.nan])
    with pytest.raises(InputError, match="No column"):
        read_metadata(pd.DataFrame({"remark": ["ann", "", "late"], "x": 1.5}), images)


def test_parquet_keeps_its_index_and_its_categories(tmp_path):
    sheet = pd.DataFrame({"visits": [3, 2, 1], "camera": pd.Categorical([7, 8, 7])})
    sheet.set_axis(pd.RangeIndex(1, 4, name="subject")).to_parquet(tmp_path / "t.parquet")
    frame, _ = read_metadata(tmp_path / "t.parquet", IMAGES)
    assert frame.to_dict("list") == {"visits": [3, 3, 2, 1], "camera": ["7", "7", "8", "7"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("subject,age\n1,30\n1,31\n", "'1' twice.*'age'"),
        ("image,age\nq.png,1\nr.png,2\n", r"No column.*'1/a\.png'.*'q\.png'"),
        ("id,participant,x\n1,2,0.5\n2,1,0.7\n", "equally many"),
        ("age,sex\n3,f\n2,m\n1,m\n", "Numbers are a key only"),
        ("name,camera_id\nAnn,3\nBo,2\nCy,1\n", "Numbers are a key only"),
        ("1/a.png,f\n1/b.png,m\n", "row of column names"),
    ],
)
def test_a_doubtful_join_is_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        read_metadata(write(content), IMAGES)


def test_the_meds_sheets_join_their_sigset(shared):
    meds = shared / "formats/meds"
    images = read_source(shared / "formats/bee/MEDS_frontal_query.xml").images
    for name, key, column in [
        ("subject_metadata.csv", "img_name", "age_phd"),
        ("image_pose.csv", "img_fname", "manual_edited_yaw"),
        ("image_landmarks.csv", "img_fname", "right_pupil_x"),
    ]:
        expected = pd.read_csv(meds / name, index_col=key)[column].reindex(images["image"])
        frame, _ = read_metadata(meds / name, images)
        assert_array_equal(frame[column], expected)
        assert "subject_id" not in frame
    assert_array_equal(read_eyes(meds / name, images["image"])[0][:, 0], expected)

    people = pd.read_csv(meds / "subject_metadata.csv").groupby("subject_id")[["wgt"]].first()
    expected = people["wgt"].reindex(images["subject"].str[1:].astype(int))
    assert_array_equal(read_metadata(people, images)[0]["wgt"], expected)


def test_celeba_and_ofiq_read_as_they_are(shared):
    images = pd.DataFrame({"image": ["000002.png", "b-01-smile.png"], "subject": ["a", "b"]})
    celeba, _ = read_metadata(shared / "formats/celeba/list_attr_celeba.txt", images)
    assert celeba.shape == (2, 40)
    assert list(celeba.loc[0, ["Attractive", "Bags_Under_Eyes"]]) == [-1, 1]
    ofiq, _ = read_metadata(shared / "formats/ofiq/expected_results.csv", images)
    assert ofiq.shape == (2, 56)
    assert ofiq.loc[1, "UnifiedQualityScore"] == 24.329985
