"""Morphology: accuracy on the public sets, speed against ViT-Base, and memory."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from benchmarks.measuring import analyse, command, public_data, run_parts, timed
from workers.core.data import Setup
from workers.core.summary import ModelRecord
from workers.core.threads import cores
from workers.morphology import david, summary
from workers.morphology.settings import MorphologyParameters
from workers.morphology.simulation.simulator import simulate
from workers.morphology.training.polygons import SETS, read_polygons
from workers.vision.backbones import import_optional
from workers.vision.points import Tally, match

VIT = "google/vit-base-patch16-224"
FIELD_MPP = 0.05


def evaluate(inputs: Path, out: Path, *options: str) -> pd.DataFrame:
    seconds, _ = command(
        "evaluate", "morphology", inputs, "--species=human", *options, "--out", out
    )
    scores = pd.read_csv(out / "evaluation.csv")
    print(f"{' '.join(options)} ({seconds:.0f} s)\n{scores.to_string(index=False)}", flush=True)
    return scores


def hushem(folder: Path) -> None:
    """Five folds, three seeds."""
    cells = public_data() / "morphology/hushem"
    runs = [
        evaluate(cells, folder, f"--seed={seed}", "--view=1.8")["accuracy"][0] for seed in range(3)
    ]
    print(f"Mean accuracy {np.mean(runs):.3f}")


def recipes(folder: Path) -> None:
    """The other recipes, framings and backbones on HuSHeM."""
    cells = public_data() / "morphology/hushem"
    evaluate(cells, folder, "--recipe=frozen", "--framing=raw,cropped,aligned")
    evaluate(cells, folder, "--recipe=knn,svm,forest,small-cnn")
    backbones = "--backbone=microsoft/resnet-18,facebook/dinov2-small"
    evaluate(cells, folder, "--recipe=frozen,svm", backbones, "--view=2")


def smids(folder: Path) -> None:
    """Five folds, and then samples of 200 held-out cells with known shares of normal ones."""
    evaluate(public_data() / "morphology/smids", folder)
    mixtures(pd.read_csv(folder / "predictions.csv"))


def mixtures(called: pd.DataFrame) -> None:
    """Each sample is drawn from the held-out calls, and the error rates come from the rest."""
    rng, parameters = np.random.default_rng(0), MorphologyParameters(species="human")
    by_class = {name: own["called"].to_numpy() for name, own in called.groupby("labelled")}
    for percent in (2, 4, 15):
        rows = []
        for _ in range(1000):
            normal = rng.binomial(200, percent / 100)
            counts = {"normal": normal, "abnormal": 200 - normal, "non-sperm": 20}
            parts = {k: np.split(rng.permutation(by_class[k]), [n]) for k, n in counts.items()}
            rest = {name: others for name, (_, others) in parts.items()}
            calls = {name: len(rest[name]) for name in ("normal", "abnormal")}
            calls["found"] = int((rest["normal"] == "normal").sum())
            calls["false"] = int((np.r_[rest["abnormal"], rest["non-sperm"]] == "normal").sum())
            labels = np.concatenate([own for own, _ in parts.values()])
            columns = ["label", "defects", "assessed", "length_um", "width_um"]
            cells = pd.DataFrame({"label": labels}).reindex(columns=columns)
            model = ModelRecord(name="", tested_on="", sha256="", normal_calls=calls)
            classed, corrected, *_ = summary.figures({"cells": cells}, Setup(parameters, [model]))
            low, high = classed.interval or (0, 0)
            rows.append((classed.value, corrected.value, low <= percent <= high, low >= 4))
        means = np.mean(np.array(rows, float), axis=0)
        print(
            f"{percent}% normal: classed {means[0]:.1f}%, corrected {means[1]:.1f}%; the interval "
            f"covers it in {means[2]:.1%} and lies above 4% in {means[3]:.1%}"
        )


def mhsma(folder: Path) -> None:
    """Several labels at once, scored on the publisher's test split."""
    source, cells, rows = public_data() / "morphology/mhsma", folder / "cells", []
    cells.mkdir()
    for part in ("train", "valid", "test"):
        labels = {
            n: np.load(source / f"y_{n}_{part}.npy")
            for n in ("head", "acrosome", "vacuole", "tail")
        }
        names = [f"{part}{index}.png" for index in range(len(labels["head"]))]
        for name, image in zip(names, np.load(source / f"x_64_{part}.npy"), strict=True):
            Image.fromarray(image).save(cells / name)
        rows.append(pd.DataFrame({"file": names, "split": part, **labels}))
    pd.concat(rows).to_csv(cells / "labels.csv", index=False)
    evaluate(cells, folder / "out", "--framing=raw", "--effort=4", "--rate=1.2e-3")
    print(pd.read_csv(folder / "out/classes.csv").iloc[:, 1:].to_string(index=False))


def fields(_: Path) -> None:
    """Against CP-Net's polygons, on the half that no rule was adjusted on, and on all."""
    every = sorted((public_data() / "morphology/fields").glob("*.jpg"))
    cells = analyse("morphology", *every, species="human", mpp=FIELD_MPP)["cells"]
    unscaled = analyse("morphology", *every, species="human")["cells"]
    print("Labels:", json.dumps(cells["label"].value_counts().to_dict()))
    for paths in (every[1::2], every):
        heads, sperm, pairs, people = Tally(), Tally(), [], []
        for path in paths:
            first, second = (
                read_polygons(path.with_suffix(".json"), name, FIELD_MPP) for name in SETS
            )
            found, truth = unscaled[unscaled["file"] == path.name], first[["x", "y"]].to_numpy()
            heads.add(truth, found[["x", "y"]].to_numpy(), 43)
            sperm.add(truth, found.loc[found["label"] != "non-sperm", ["x", "y"]].to_numpy(), 43)
            pairs.append(_paired(first, cells[cells["file"] == path.name]))
            people.append(_paired(first, second))
        print(f"{len(paths)} fields. Found: {heads.scores()}\nLess debris: {sperm.scores()}")
        for name, each in (("Gametrics", pairs), ("Second set", people)):
            print(f"{name}\n{_errors(pd.concat(each, ignore_index=True)).to_string()}")


def _paired(truth: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    own, theirs = match(truth[["x", "y"]].to_numpy(), other[["x", "y"]].to_numpy(), 43)
    sides = {"true": truth.iloc[own], "found": other.iloc[theirs]}
    return pd.concat({k: rows.reset_index(drop=True) for k, rows in sides.items()}, axis=1)


def _errors(pairs: pd.DataFrame) -> pd.DataFrame:
    """Lengths and areas in percent, the rest in their own units, and how the David rules agree."""
    true, found, rows = pd.DataFrame(pairs["true"]), pd.DataFrame(pairs["found"]), {}
    for name in true.columns.difference(["x", "y", "angle"]):
        error = (found[name] - true[name]).dropna()
        error = 100 * error / true[name].dropna() if "_um" in name else error
        rows[name] = [
            error.count(),
            error.abs().median(),
            error.median(),
            true[name].corr(found[name]),
        ]
    calls = [
        pd.DataFrame([david.by_rules(row, david.HUMAN) for row in side.to_dict("records")])  # type: ignore[arg-type]
        for side in (true, found)
    ]
    for name in calls[0].columns:
        both = pd.concat([side[name] for side in calls], axis=1).dropna().to_numpy(bool)
        print(f"  {name}: {len(both)} cells, {both.sum(0)} called, {both.all(1).sum()} by both")
    return pd.DataFrame(rows, ["cells", "median error", "bias", "r"]).T.round(2)


def speed(_: Path) -> None:
    """From image files to classes, in a warm process on the same cores."""
    paths = sorted((public_data() / "morphology/smids").glob("*/*"))[::3]
    own = partial(analyse, "morphology", *paths, species="human", single=True)
    each_s = min(timed(own)[0] for _ in range(3)) / len(paths)
    network = (
        import_optional("transformers").AutoModelForImageClassification.from_pretrained(VIT).eval()
    )
    torch.set_num_threads(cores())

    def peer() -> None:
        images = [Image.open(path).convert("RGB").resize((224, 224)) for path in paths[:16]]
        with torch.inference_mode():
            network(torch.tensor(np.array(images)).permute(0, 3, 1, 2) / 127.5 - 1).logits.argmax(1)

    peer_s = min(timed(peer)[0] for _ in range(3)) / 16
    torch.set_num_threads(1)
    print(f"{1e3 * each_s:.1f} ms an image; ViT-Base {1e3 * peer_s:.0f} ms; {peer_s / each_s:.1f}×")


def memory(folder: Path) -> None:
    """The command on 100 and on 1,000 simulated fields of 1,280 × 1,024 pixels."""
    drawn = [simulate(np.random.default_rng(n), (1280, 1024), 60, 15).image for n in range(20)]
    (folder / "fields").mkdir()
    for count in (100, 1000):
        for index in range(count):
            Image.fromarray(drawn[index % 20]).save(folder / "fields" / f"{index}.jpg")
        options = "--species=human", "--mpp=0.07", "--out", folder / "out"
        seconds, peak = command("morphology", folder / "fields", *options)
        print(f"{count} fields: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    run_parts(speed, memory, fields, hushem, recipes, smids, mhsma)
