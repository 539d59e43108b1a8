"""Whatever happens to a file, its reader gives a result or an `InputError`."""

import io
import random
from functools import partial

import numpy as np
import pandas as pd
import pytest

from covstudy import inputs
from covstudy.core.errors import InputError

ROUNDS = 40
IMAGES = pd.DataFrame({"image": ["a.png", "b.png"], "subject": ["s1", "s2"]})
DATASET = inputs.Dataset("set", IMAGES, IMAGES[[]])
SHEET = pd.DataFrame({"image": IMAGES["image"], "e0": [1.5, 2], "e1": [3, 4], "site": ["x", "y"]})
BEE = b"S2\ng.xml\np.xml\nM%s 2 2 xV4\x12\n"
MATRIX = BEE % b"F" + np.array([4, 1, 2, 3], "<f4").tobytes()
MASK = BEE % b"B" + b"\xff\x7f\x7f\xff"
SIGSET = (
    b'<biometric-signature-set><biometric-signature name="s"><presentation file-name="a" x="1"/>'
    b'<presentation file-name="b"/></biometric-signature></biometric-signature-set>'
)
BOB = b"probe_key,probe_subject_id,bio_ref_subject_id,probe_x,score\na,1,1,3,0.5\nb,2,1,4,0.1\n"


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


metadata = partial(inputs.read_metadata, dataset=DATASET)
eyes = partial(inputs.read_eyes, images=IMAGES["image"])
FILES = {
    "source.csv": (inputs.read_source, b'path,subject,age\n"a.png",s1,3.5\nb.png,s2,4\n'),
    "source.srt": (inputs.read_source, b"a.sfi b.sfi\nc.sfi d.sfi\n"),
    "source.xml": (inputs.read_source, SIGSET),
    "probes.txt": (partial(inputs.read_image_list, dataset=DATASET), b"a.png\nb.png\n"),
    "eyes.txt": (eyes, b"a 1 2 3 2\nb 5 6 7 6\n"),
    "eyes.csv": (eyes, b"image;x1;y1;x2;y2\na;1,5;2;3;2\nb;5;6;7;6\n"),
    "celeba.txt": (metadata, b"2\nBald Male\na.jpg -1  1\nb.jpg  1 -1\n"),
    "sheet.csv": (metadata, b"Title\nsubject_id;age;x.scalar\n1;3,5;-1\n2;4;7\n"),
    "sheet.xlsx": (metadata, saved(SHEET.to_excel)),
    "sheet.parquet": (metadata, saved(SHEET.to_parquet)),
    "outcomes.csv": (partial(inputs.read_outcomes, outcome="ok"), b"ok,subject,x\n1,a,2\n0,b,3\n"),
    "wide.csv": (inputs.read_embeddings, SHEET.to_csv().encode()),
    "lists.csv": (inputs.read_embeddings, b'image,embedding\na,"[1, 2]"\nb,"[3, 4]"\n'),
    "e.npz": (inputs.read_embeddings, saved(partial(np.savez, image=["a"], embedding=[[1, 2]]))),
    "scores.csv": (inputs.read_scores, b"probe,target,score\na,b,0.5\nb,a,1e-3\n"),
    "matrix.csv": (inputs.read_scores, b",a,b\na,0,1.5\nb,2.5,0\n"),
    "bob.txt": (inputs.read_scores, b"1 m 1 a 0.5\n1 m 2 b 0.1\n"),
    "bob.csv": (inputs.read_scores, BOB),
    "m.mtx": (inputs.read_scores, MATRIX),
    "m.mask": (lambda path: inputs.read_scores(path.with_suffix(".mtx")), MASK),
    "csu/a.sfi": (lambda path: inputs.read_scores(path.parent), b"a.sfi\t0\nb.sfi\t1.5\n"),
}


def damage(content, rng):
    start = rng.randrange(len(content))
    if rng.random() < 0.3:
        return content[:start]
    noise = rng.choice([b"", rng.randbytes(2), bytes(rng.choices(b',;\t\n\r" .-19e#\0', k=2))])
    return content[:start] + noise + content[start + rng.choice([0, 2, 2, 9]) :]


@pytest.mark.parametrize("name", FILES)
def test_damage_ends_in_a_result_or_in_a_message_that_names_the_file(write, name):
    read, content = FILES[name]
    write(MATRIX, "m.mtx"), write(MASK, "m.mask")
    read(write(content, name))
    rng, messages = random.Random(0), []
    for _ in range(ROUNDS):
        try:
            read(write(damage(content, rng), name))
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert all(name.split(".")[0].split("/")[0] in message for message in messages)


@pytest.mark.parametrize("name", ["source.xml", "sheet.xlsx", "sheet.parquet", "e.npz", "m.mtx"])
def test_a_truncated_file_that_knows_its_length_is_always_refused(write, name):
    read, content = FILES[name]
    write(MASK, "m.mask")
    for length in np.linspace(0, len(content) - 4, 12, dtype=int):
        with pytest.raises(InputError):
            read(write(content[:length], name))


def test_a_distance_file_that_is_cut_short_is_named(write):
    write("a\t0\nb\t1\n", "csu/a")
    with pytest.raises(InputError, match="b has 1 distances"):
        inputs.read_scores(write("a\t1\n", "csu/b").parent)


@pytest.mark.parametrize("name", [name for name in FILES if name != "source.srt"])
def test_a_saved_error_page_is_refused(write, name):
    write(MATRIX, "m.mtx")
    with pytest.raises(InputError):
        FILES[name][0](write("<!DOCTYPE html>\n<html><h1>Quota exceeded</h1></html>\n", name))
