import pytest
from hypothesis import given
from hypothesis import strategies as st

from covstudy.inputs import match_names
from covstudy.inputs.shortening import known_names, short_names


@pytest.mark.parametrize(
    "expected",
    [
        {"/home/anna/1.png": "1.png", "/home/anna/2.png": "2.png"},
        {"/home/anna/s1/1.png": "s1/1.png", r"D:\anna\s2\1.png": "s2/1.png"},
        {"/x/day/s1/1.png": "day/s1/1.png", "/x/night/s1/1.png": "night/s1/1.png"},
        {"/x/s1/1.png": "1.png", "/x//s1/2.png": "2.png", "/x/s1/2.png": "2.png (2)"},
    ],
)
def test_names_keep_only_what_tells_them_apart(expected):
    assert short_names([*expected, "relative/9.png"]) == expected


PATHS = st.lists(st.sampled_from("abc"), min_size=1, max_size=4).map("/".join)


@given(st.sets(PATHS, min_size=1))
def test_the_whole_paths_find_their_own_short_names(ends):
    paths = [f"/home/anna/faces/{end}.png" for end in sorted(ends)]
    short = short_names(paths)
    names = [short[path] for path in paths]
    assert not any("anna" in name for name in names)
    assert known_names(paths, names) == short
    assert list(match_names(paths, names, "list")[0]) == list(range(len(paths)))
