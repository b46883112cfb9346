from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from tracker.errors import InputError
from workers.core.data import Input
from workers.morphology import agreement
from workers.morphology.training.labels import read_labels
from workers.vision.training.cross_validation import split


def images(*names):
    return [Input(name, Path(name), Path(), sha256=name) for name in names]


def with_sheet(folder, lines, names):
    (folder / "labels.csv").write_text("\n".join(lines))
    return read_labels([Input("labels.csv", folder / "labels.csv", folder), *images(*names)], "any")


def test_folders_are_classes():
    folders = ("01_Normal_Sperm", "Non-Sperm", "Pin head")
    labels = read_labels(images(*(f"{f}/image_{n}.bmp" for f in folders for n in range(5))), "any")
    assert (labels.classes, labels.multi_label) == (["normal", "non-sperm", "pin head"], False)
    assert labels.truth.argmax(1).tolist() == [0] * 5 + [1] * 5 + [2] * 5


def test_letters_are_david_classes():
    names = [f"{code}_{n}.jpg" for code in ("NR", "A", "aj", "CN") for n in range(5)]
    labels = read_labels(images(*names), "any")
    assert labels.classes == ["tapered", "bent", "several anomalies"]
    wanted = [[0, 0, 0], [1, 0, 0], [1, 1, 1], [np.nan, np.nan, 1]]
    np.testing.assert_array_equal(labels.truth[::5], wanted)


def test_letters_in_folders_of_patients_are_ambiguous():
    names = [f"{p}/{code}{n}.jpg" for p in ("p1", "p2") for code in ("nr", "g") for n in range(5)]
    with pytest.raises(InputError, match="Say which"):
        read_labels(images(*names), "any")
    assert read_labels(images(*names), "names").classes == ["abnormal acrosome"]


def test_most_experts_decide(tmp_path):
    rows = [f"cell{n};P{n % 2};a;A + J;NR;blurred" for n in range(5)]
    rows += [f"C:\\photos\\CELL{n}.jpg;P3;j;;j;" for n in range(5, 10)]
    lines = ["Our labels", "File name;Patient;Expert 1;Expert 2;Expert 3;Notes", *rows]
    labels = with_sheet(tmp_path, lines, [f"smear/cell{n}.jpg" for n in range(11)])
    assert labels.classes == ["tapered", "bent"]
    assert labels.truth[::5].tolist() == [[1, 0], [0, 1]]
    assert len(set(labels.groups)) == 3
    assert "1 images are not in the spreadsheet" in labels.notes[0]


def test_experts_under_one_heading_all_have_a_vote(tmp_path):
    said = ("tapered,normal,normal", "normal,tapered,tapered")
    lines = ["File,Expert,Expert,Expert", *(f"{n}.png,{said[n % 2]}" for n in range(10))]
    labels = with_sheet(tmp_path, lines, [f"{n}.png" for n in range(10)])
    assert [labels.classes[n] for n in labels.truth[:2].argmax(1)] == ["normal", "tapered"]


def test_a_column_for_each_class(tmp_path):
    lines = ["image,head,vacuole", *(f"{n}.png,{n % 2},{'x' * (n < 5)}" for n in range(12))]
    labels = with_sheet(tmp_path, lines, [f"{n}.png" for n in range(12)])
    assert (labels.classes, labels.truth.sum(0).tolist()) == (["head", "vacuole"], [6, 5])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["lost.png,a"], "Line 2 names 'lost.png', which is not among"),
        (["1.png,a"], "could be several"),
        (["a/1.png,a", "a/1.png,g"], "labelled twice"),
        (["a/1.png,a", "b/1.png,g", "2.png,q"], "'q' is no David code"),
        (["2.png,a"], "Too few"),
        ([], "no labels"),
    ],
)
def test_a_sheet_that_cannot_be_trusted(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        with_sheet(tmp_path, ["file,label", *rows], ["a/1.png", "b/1.png", "2.png"])


def test_folds_keep_patients_and_copies_together():
    sources = images(*(f"{'ab'[n % 2]}/{n}.png" for n in range(60)))
    sources = [replace(each, group=f"patient {n // 4}") for n, each in enumerate(sources)]
    sources[59] = replace(sources[59], sha256=sources[1].sha256)
    labels = read_labels(sources, "folders")
    folds = split(labels.truth, labels.groups, 5, seed=1)
    fold_of = {row: number for number, rows in enumerate(folds) for row in rows}
    assert sorted(fold_of) == list(range(60))
    assert all(fold_of[row] == fold_of[row // 4 * 4] for row in range(60))
    assert fold_of[59] == fold_of[1]
    assert all(abs(labels.truth[rows, 0].mean() - 0.5) < 0.1 for rows in folds)
    assert all(map(np.array_equal, folds, split(labels.truth, labels.groups, 5, seed=1)))


def test_agreement():
    said = {"one": "aaaabbbbc", "two": "aaaabbbab", "three": "aaaabbaa-"}
    answers = {k: [None if c == "-" else frozenset(c) for c in v] for k, v in said.items()}
    assert [figure.value for figure in agreement.levels(answers)] == [6, 2, 1]
    pair = agreement.by_pair(answers).query("other == 'two'").set_index("class")
    assert pair.loc["all", "kappa"] == pytest.approx(
        cohen_kappa_score([*said["one"]], [*said["two"]])
    )
    assert pair.loc["a", "fisher_p"] == pytest.approx(6 / 126)
