import pytest
from hypothesis import given
from hypothesis import strategies as st

from covstudy.core.errors import InputError
from covstudy.inputs import match_names

IMAGES = ["s1/1.pgm", "s2/1.pgm", "s2/2.pgm", "José/a.png", "José/a.jpg", "subject01.happy", "ok"]


@pytest.mark.parametrize(
    ("name", "position"),
    [
        ("s2/1.pgm", 1),
        (r"s2\1.pgm", 1),
        ("./s2/1.PNG", 1),
        ("s2/1", 1),
        (r"C:\faces\s2\1.jpg", 1),
        ("/data/s1/1.pgm", 0),
        ("2.pgm", 2),
        ("Jose\u0301/a.jpg", 4),
        ("data/José/a.jpg", 4),
        ("subject01.happy.png", 5),
        ("1.pgm", -1),
        ("s3/2.pgm", -1),
        ("xs2/2.pgm", -1),
        ("José/a", -1),
        ("subject01.sad", -1),
        ("", -1),
    ],
)
def test_a_name_matches_only_where_one_image_can_be_meant(name, position):
    assert list(match_names([name, "ok"], IMAGES, "f")[0]) == [position, 6]


def test_two_names_never_land_on_one_image():
    positions, (note,) = match_names(
        ["x/a.png", "y/a.png", "b.png", "b.jpg"], ["a.png", "b.png"], "f"
    )
    assert list(positions) == [-1, -1, 1, -1]
    assert "3 ambiguous" in note


def test_the_note_counts_and_holds_no_absolute_path():
    names = ["/home/ann/s1/1.pgm", "/home/ann/x.pgm", r"C:\Users\ann\y.pgm", "/home/ann/s1/1.pgm"]
    positions, notes = match_names(names, IMAGES, "/home/ann/scores.csv")
    assert list(positions) == [0, -1, -1, 0]
    assert notes == [
        "Left out of scores.csv, matching no image: 2 of its 3 names, such as 'x.pgm', 'y.pgm'."
    ]
    assert match_names(names[:1], IMAGES, "f")[1] == []


def test_no_match_at_all_shows_both_sides():
    with pytest.raises(InputError, match=r"'q\.jpg'.*'s1/1\.pgm'"):
        match_names(["q.jpg"], IMAGES, "f")


PATHS = st.builds(
    lambda parts, extension: "/".join(parts) + extension,
    st.lists(st.sampled_from("ab1"), min_size=1, max_size=3),
    st.sampled_from(["", ".png", ".jpg"]),
)


@given(st.lists(PATHS, unique=True), st.lists(PATHS, unique=True))
def test_matches_are_one_to_one_related_and_independent_of_order(names, images):
    def pairs(names, images):
        positions = match_names(names, images, "f")[0]
        return {name: images[at] for name, at in zip(names, positions, strict=True) if at >= 0}

    names, images = [*names, "ok"], [*images, "ok"]
    found = pairs(names, images)
    assert found == pairs(names[::-1], images[::-1])
    assert len(set(found.values())) == len(found)
    assert all(found[name] == name for name in set(names) & set(images))
    for pair in found.items():
        short, long = sorted((name.split(".")[0].split("/") for name in pair), key=len)
        assert long[-len(short) :] == short
