from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from covstudy.core.errors import InputError
from covstudy.inputs import (
    EYE_COLUMNS,
    Reading,
    directories,
    read_eyes,
    read_image_list,
    read_source,
)
from covstudy.inputs.sources import dataset_from_names


def subjects(listing):
    return dict(zip(listing.images["image"], listing.images["subject"], strict=True))


def test_a_folder_per_subject_lists_its_images_and_nothing_else(write, tmp_path):
    ignored = ["7/._1.jpg", "7/.ipynb_checkpoints/1.jpg", "7/notes.txt", "7/2.pgm.bad", "top.jpg"]
    for name in ["7/1.JPG", "007/day/2.png", "7/x_Ambient.png", *ignored]:
        write("", name)
    (tmp_path / "7/loop").symlink_to(tmp_path)
    listing = read_source(tmp_path, Reading(exclude=["*Ambient*"]))
    assert list(subjects(listing).items()) == [("007/day/2.png", "007"), ("7/1.JPG", "7")]
    assert listing.images["file"][1] == str(tmp_path / "7/1.JPG")
    assert (listing.name, len(listing.metadata)) == (tmp_path.name, 2)


def test_a_flat_folder_needs_a_pattern(write, tmp_path):
    for name in ("subject01.happy", "subject02.sad.gif", "README"):
        write("", name)
    listing = read_source(tmp_path, Reading(subject_pattern=r"subject(\d+)"))
    assert subjects(listing) == {"subject01.happy": "01", "subject02.sad.gif": "02"}
    for pattern in (None, "subject", "(", "(nobody)"):
        with pytest.raises(InputError, match="--subject-pattern"):
            read_source(tmp_path, Reading(subject_pattern=pattern))


def test_too_many_images_are_refused(write, tmp_path, monkeypatch):
    monkeypatch.setattr(directories, "MAX_IMAGES", 1)
    write("", "a/1.png"), write("", "a/2.png")
    for source in (tmp_path, write("path,subject\na,1\nb,1\n")):
        with pytest.raises(InputError, match="limit is 1"):
            read_source(source)


def test_a_table_gives_files_eyes_and_metadata_in_sorted_order(write, tmp_path):
    rows = "b\\1.png,NA,1,2,3,4,30\na/1.png,007,1,2,3,,40\nb\\1.png,NA,1,2,3,4,30\n"
    listing = read_source(write("Path,Subject,left_x,left_y,right_x,right_y,Age\n" + rows))
    assert subjects(listing) == {"a/1.png": "007", "b/1.png": "NA"}
    assert_array_equal(listing.images[EYE_COLUMNS], [[np.nan] * 4, [1, 2, 3, 4]])
    assert Path(listing.images["file"][1]) == tmp_path / "b/1.png"
    assert listing.metadata.to_dict("list") == {"Age": [40, 30]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("image,subject\na,1\na,2\n", "'a' twice"),
        ("image,subject\na,1\nb,\n", "row 3: 'subject' is empty"),
        ("image,age\na,1\n", "--subject-pattern"),
        ("photo,subject\na,1\n", "no column 'path'"),
        ("image,subject,left_x\na,1,2\n", "no column 'left_y'"),
    ],
)
def test_a_faulty_table_is_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        read_source(write(content))


def test_a_csu_list_finds_files_of_another_extension(write, tmp_path):
    file = write("", "pgm/1aa.pgm")
    listing = read_source(
        write("1aa.sfi \t1ab.sfi\n\n2aa.sfi\n", "all.srt"), Reading(images=file.parent)
    )
    assert subjects(listing) == {"1aa.sfi": "1aa", "1ab.sfi": "1aa", "2aa.sfi": "2aa"}
    assert [Path(name).name for name in listing.images["file"]] == ["1aa.pgm", "1ab.sfi", "2aa.sfi"]


def test_arrays_keep_their_order():
    faces = np.arange(12 * 6).reshape(12, 2, 3)
    listing = read_source((faces, np.arange(12) // 2))
    assert list(listing.images["image"][[0, 11]]) == ["00", "11"]
    assert listing.images["subject"][11] == "5"
    assert_array_equal(np.stack(listing.images["file"]), faces)
    with pytest.raises(InputError, match="12 arrays and 2 subjects"):
        read_source((faces, [1, 2]))


@pytest.mark.parametrize(("one", "other"), [("é", "e\u0301"), ("e\u0301", "é")])
def test_accents_match_however_they_are_composed(write, tmp_path, one, other):
    file = write("", f"Ren{one}_1.jpg")
    assert list(
        read_source(tmp_path, Reading(subject_pattern=f"(Ren{other})_")).images["subject"]
    ) == ["René"]
    images = read_source(write(f"path,subject\nRen{other}_1.jpg,Ren{other}\n")).images
    assert (file.samefile(images["file"][0]), images["subject"][0]) == (True, "René")


def test_names_alone_take_their_subjects_from_the_file_before_the_pattern():
    options = {"what": "scores.csv", "reading": Reading(subject_pattern="([^/]+)/"), "stated": None}
    assert subjects(dataset_from_names(["b/1", "a/1"], None, **options)) == {"a/1": "a", "b/1": "b"}
    assert subjects(dataset_from_names(["b/1"], ["x"], **options)) == {"b/1": "x"}
    assert "--subject-pattern is not used" in dataset_from_names(["b/1"], ["x"], **options).notes[0]
    with pytest.raises(InputError, match="no subject in 'c'"):
        dataset_from_names(["c"], None, **options)


@pytest.mark.parametrize(
    ("name", "content"),
    [("p.srt", "c.sfi a.sfi\nc.sfi"), ("p.txt", "c\n\na\n"), ("p.csv", "n,Image\n1,c\n2,a\n")],
)
def test_image_lists_give_each_names_row(write, name, content):
    images = read_source(pd.DataFrame({"image": ["a.png", "b.png", "c.png"], "subject": "s"}))
    assert list(read_image_list(write(content, name), images)[0][:2]) == [2, 0]
    assert list(read_image_list(["c", "a"], images)[0]) == [2, 0]


@pytest.mark.parametrize(
    "content",
    [
        "b 1 2.5 9 4\nz 0 0 0 0 5 5\n",
        "b.jpg\t1\t2.5\t9\t4\t4\t8\t0.5\t12\t6\t13\t0.99\n",
        "202599\nlefteye_x lefteye_y righteye_x righteye_y nose_x\nb.jpg 1  2.5 9  4 5\n",
        "Image;Left X;Left Y;Right X;Right Y\nb.png;1;2,5;9;4\n",
        "img_fname,left_pupil_x,left_pupil_y,right_pupil_x,right_pupil_y\nb,9,4,1,2.5\na,,,,\n",
    ],
)
def test_every_eye_format_gives_the_same_positions(write, content):
    eyes, _ = read_eyes(write(content, "eyes.txt"), ["a.png", "b.png"])
    assert_array_equal(eyes[:, :4], [[np.nan] * 4, [1, 2.5, 9, 4]])


def test_four_numbers_serve_all_images():
    for given in ("1, 2.5,3,4", (1, 2.5, 3, 4), np.array([[1, 2.5], [3, 4]])):
        eyes, notes = read_eyes(given, pd.Series(["a", "b"]))
        assert (eyes[:, :4].tolist(), notes) == ([[1, 2.5, 3, 4]] * 2, [])
    for given in ("1,2,3", (1, 2, 3, np.nan), "1,2,3,4.4.4"):
        with pytest.raises(InputError, match="X1,Y1,X2,Y2"):
            read_eyes(given, ["a"])


def test_real_lists_join_their_images(shared):
    scraps = shared / "data/scraps"
    listing = read_source(scraps / "imagelists/scrap_all.srt", Reading(images=scraps / "data"))
    assert listing.images["subject"].nunique() == 30
    assert all(Path(file).is_file() for file in listing.images["file"])
    eyes, _ = read_eyes(scraps / "imagelists/coords.scraps", listing.images["image"])
    assert (np.isfinite(eyes[:, 0]).sum(), eyes[2, :4].tolist()) == (173, [81, 1000, 129, 97])

    lfw = read_source(shared / "data/lfw/eyes_auto.csv").images
    eyes, _ = read_eyes(shared / "formats/landmarks5/lfw_landmark.txt", lfw["image"])
    assert_array_equal(eyes[:, :4], lfw[EYE_COLUMNS])
