import numpy as np
import pytest
from numpy.testing import assert_array_equal

import bic


@pytest.mark.parametrize("name", [name for name in bic.ENGINES if name != "ebgm"])
def test_a_loaded_engine_gives_the_same_results(make_faces, tmp_path, name):
    images, subjects = make_faces()
    engine = bic.ENGINES[name]().fit(images, subjects)
    bic.save(engine, tmp_path / "engine")
    loaded = bic.load(tmp_path / "engine")
    pairs = np.nonzero(subjects[:, None] == subjects)
    old, new = (
        bic.search(e.scorer(images, images), subjects, subjects, *pairs) for e in (engine, loaded)
    )
    assert repr(loaded) == repr(engine)
    assert_array_equal(new.distance, old.distance)
    assert_array_equal(new.rank, old.rank)
    assert [path.name for path in tmp_path.iterdir()] == ["engine"]


def test_damage_is_reported_or_harmless(make_faces, tmp_path):
    images, subjects = make_faces(width=4)
    engine, path = bic.BayesianML().fit(images, subjects), tmp_path / "engine.npz"
    bic.save(engine, path)
    whole = path.read_bytes()
    for place in range(0, len(whole), 23):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="damaged"):
            bic.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            loaded = bic.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            assert_array_equal(loaded.distance(images, images), engine.distance(images, images))


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ('{"format": 2}', "format 2"),
        ('{"format": 1, "engine": 3}', "not a saved engine"),
        (np.array({"format": 1}), "not a saved engine"),
    ],
)
def test_other_files_are_refused(tmp_path, header, message):
    np.savez(tmp_path / "other.npz", header=header)
    with pytest.raises(ValueError, match=message):
        bic.load(tmp_path / "other.npz")


def test_an_untrained_engine_is_not_saved(tmp_path):
    with pytest.raises(ValueError, match="not trained"):
        bic.save(bic.ENGINES["hybrid"](), tmp_path / "engine.npz")
    assert not list(tmp_path.iterdir())
