"""Rules that serve the files of many tools."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from covstudy.core.errors import InputError
from covstudy.inputs import (
    Lists,
    Reading,
    read_dataset,
    read_embeddings,
    read_eyes,
    read_metadata,
    read_scores,
    read_source,
)

NAMES = ["a.png", "b.png", "c.png"]
FACE = [40, 70, 90, 72, 65, 95, 45, 118, 85, 119]


def rows(*cells, mark=","):
    return "".join(mark.join(map(str, [name, *cells])) + "\n" for name in NAMES)


@pytest.mark.parametrize(
    "text", ["a 0.5 2.5 \nb 1.5 -1 \n", "a,0.5,2.5\nb,1.5,-1\n", "a;0,5;2,5\nb;1,5;-1\n"]
)
def test_embeddings_need_no_header(write, text):
    found = read_embeddings(write(text))
    assert list(found.images) == ["a", "b"]
    assert_array_equal(found.vectors, [[0.5, 2.5], [1.5, -1]])


def test_numbered_headings_over_whole_numbers_are_still_a_header(write):
    assert list(read_embeddings(write("filename,0,1\na,3,1\nb,0,1\n")).images) == ["a", "b"]


@pytest.mark.parametrize("text", [rows(7, 0.1, 0.2, 0.3), "0.1,0.2,0.3\n0.4,0.5,0.6\n"])
def test_a_class_number_or_a_lack_of_names_is_refused(write, text):
    with pytest.raises(InputError, match="Add a header"):
        read_embeddings(write(text))


def test_metadata_without_a_header_is_named_after_its_file(write):
    path = write("c.png 0.5\na.png 0.25\nb.png 1\n")
    found, _ = read_metadata(path, read_source(pd.DataFrame({"image": NAMES, "subject": "s"})))
    assert found.to_dict("list") == {path.stem: [0.25, 1, 0.5]}


def test_media_that_are_missing_do_not_make_one_video(write):
    listed = Lists.read(None, write("a.png t NA\nb.png t NA\nc.png t 4\n")).templates
    assert list(listed.members.medium < 0) == [True, True, False]


@pytest.mark.parametrize(
    "text", ["0 1 1\n0 2 0\n", "1 7 1\n0 7 2\n", "0 1\n0 2\n", "g 1 1\ng 2 0\n"]
)
def test_a_list_of_numbers_loses_no_row(write, text):
    listed = Lists.read(None, None, pairs=write(text)).pairs
    assert list(listed.images[listed.target]) == ["1", "2"]


def test_subjects_come_from_the_table_that_knows_most():
    few = pd.DataFrame({"image": NAMES[:1], "subject": ["x"]})
    most = pd.DataFrame({"file": ["b", "a"], "person": ["007", "7"]})
    files = {"m": read_embeddings((NAMES, np.eye(3)))}
    dataset = read_dataset(None, Reading(), files, Lists(metadata=[few, most]))
    assert dataset.images[["image", "subject"]].values.tolist() == [
        ["a.png", "7"],
        ["b.png", "007"],
    ]
    assert "without a subject are left out: 1" in dataset.notes[0]


@pytest.mark.parametrize(
    ("text", "n_numbers"),
    [
        ("image,id,ax,ay,bx,by,cx,cy,dx,dy,ex,ey,score\n" + rows(3, *FACE, 0.9), 10),
        ("file,w,h,LX,LY,RX,RY\n" + rows(130, 150, *FACE[:4]), 4),
        (rows(*FACE), 10),
    ],
)
def test_landmarks_under_unknown_headings_are_told_by_their_geometry(write, text, n_numbers):
    found, _ = read_eyes(write(text), NAMES)
    assert_array_equal(found[0], FACE[:n_numbers] + [np.nan] * (10 - n_numbers))


@pytest.mark.parametrize("header", ["image,x,y,width,height", "image,a,b,c,d"])
def test_a_box_is_not_taken_for_eyes(write, header):
    with pytest.raises(InputError, match=r"no eye positions|no reading"):
        read_eyes(write(f"{header}\n" + rows(20, 30, 110, 90)), NAMES)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (pickle.dumps({}), "a Python pickle"),
        (gzip.compress(b"a,b"), "a compressed file"),
        (b"\x93NUMPY\x01\x00", "a NumPy array"),
        (np.linspace(0, 1, 40).tobytes(), "a binary file"),
    ],
    ids=range(4),
)
def test_a_binary_file_is_named_as_what_it_is(tmp_path, content, kind):
    (tmp_path / "scores.dat").write_bytes(content)
    with pytest.raises(InputError, match=f"is not text, but {kind}"):
        read_scores(tmp_path / "scores.dat")
