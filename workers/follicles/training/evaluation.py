"""Score detected follicles against those that a person clicked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.spatial import KDTree

from workers.core.data import Figure, Findings
from workers.core.images import resize
from workers.core.types import Array
from workers.follicles.detection import MIN_SCORE
from workers.follicles.training.labelled import LabelledSlide
from workers.formats.slides import Box
from workers.reports.plots import plot
from workers.reports.tables import with_headings, write_csv
from workers.vision.points import Points, match

Scans = Sequence[tuple[LabelledSlide, Points]]
"""Slides, each with all of a model's detections down to the lowest score."""
_SHOWN = 30


@dataclass(frozen=True)
class Matches:
    detected: Points
    truth: Array
    """For each detection, the class of the matching click, or -1 for a false positive."""

    @property
    def false_positives(self) -> Points:
        return self.detected[self.truth < 0]


def match_clicks(slide: LabelledSlide, detected: Points, threshold: float = MIN_SCORE) -> Matches:
    """Match one to one within a follicle's radius. Leave out the rest on unsure marks."""
    detected, clicks = detected[detected.score >= threshold], slide.clicks
    truth, doubtful = np.full(len(detected), -1), np.zeros(len(detected), bool)
    clicked, matched = match(clicks.xy, detected.xy, clicks.size / 2)
    truth[matched] = clicks.label[clicked]
    if len(detected):
        for near in KDTree(detected.xy).query_ball_point(slide.unsure.xy, slide.unsure.size / 2):
            doubtful[near] = True
    kept = (truth >= 0) | ~doubtful
    return Matches(detected[kept], truth[kept])


def scores(scans: Scans, classes: Sequence[str], threshold: float) -> pd.DataFrame:
    """A row for follicles of any stage, then one for each stage that was clicked."""
    matches = [match_clicks(slide, detected, threshold) for slide, detected in scans]
    predicted = np.concatenate([pairs.detected.label for pairs in matches])
    truth = np.concatenate([pairs.truth for pairs in matches])
    clicked = np.concatenate([slide.clicks.label for slide, _ in scans])
    counts = [("any", len(clicked), len(predicted), (truth >= 0).sum())]
    for n in np.unique(clicked):
        of_stage = truth[predicted == n]
        counts.append((classes[n], (clicked == n).sum(), len(of_stage), (of_stage == n).sum()))
    rows = pd.DataFrame(counts, columns=["stage", "clicked", "found", "matched"])
    excess = rows["found"] / rows["clicked"].replace(0, np.nan) - 1
    return rows.assign(
        precision=rows["matched"] / rows["found"],
        recall=rows["matched"] / rows["clicked"],
        f1=2 * rows["matched"] / (rows["found"] + rows["clicked"]),
        count_error_percent=(100 * excess).round(1),
    ).round(3)


def report(
    rounds: Mapping[str, Scans],
    classes: Sequence[str],
    thresholds: Mapping[str, float],
    folder: Path,
) -> Findings:
    """Write tables and plots for every round of training. The figures describe the last round."""
    by_round = {name: scores(scans, classes, thresholds[name]) for name, scans in rounds.items()}
    table = pd.concat(by_round, names=["model"]).reset_index(level=0)
    write_csv(table, folder / "evaluation.csv")
    curves = []
    with plot(folder / "precision-recall.png") as [axes]:
        for name, scans in rounds.items():
            cuts = np.arange(MIN_SCORE, 0.96, 0.05).round(2)
            curve = pd.concat(
                scores(scans, classes, cut).head(1).assign(threshold=cut) for cut in cuts
            )
            curves.append(curve[["threshold", "precision", "recall"]].assign(model=name))
            [line] = axes.plot(curve["recall"], curve["precision"], label=name)
            used = by_round[name].iloc[0]
            axes.plot(used["recall"], used["precision"], "o", color=line.get_color())
        axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))
        axes.legend(loc="lower left")
    write_csv(pd.concat(curves), folder / "precision-recall.csv")

    *_, last = rounds
    best = by_round[last].head(1).astype(object).where(by_round[last].notna(), None).iloc[0]
    findings = Findings(
        figures=[
            Figure("clicks", "Clicks scored on", best["clicked"]),
            Figure("precision", "Precision", best["precision"]),
            Figure("recall", "Recall", best["recall"]),
            Figure("f1", "F1", best["f1"]),
            Figure("count_error_percent", "Count error", best["count_error_percent"], "%"),
        ],
        details={"Scores": with_headings(table)},
        plots={"precision-recall.png": "Any stage. A dot marks the threshold that counts use."},
    )
    if _false_positives(rounds[last], classes, thresholds[last], folder):
        findings.plots["false-positives.png"] = (
            "The first rows of false-positives.csv, in reading order. Check them: some may be "
            "follicles that were not clicked."
        )
    return findings


def _false_positives(scans: Scans, classes: Sequence[str], threshold: float, folder: Path) -> int:
    errors = []
    for slide, detected in scans:
        points = match_clicks(slide, detected, threshold).false_positives
        errors += [(slide, points[np.array([index])]) for index in range(len(points))]
    errors.sort(key=lambda pair: -pair[1].score[0])
    rows = [(s.source.name, *p.xy[0].round(1), classes[p.label[0]], p.score[0]) for s, p in errors]
    listed = pd.DataFrame(rows, columns=["file", "x", "y", "stage", "score"])
    write_csv(listed.round(3), folder / "false-positives.csv")
    if shown := errors[:_SHOWN]:
        sheet = Image.new("RGB", (6 * 124, 124 * -(-len(shown) // 6)), "white")
        for index, (slide, point) in enumerate(shown):
            box = Box.around(point.xy[0], 2.5 * point.size[0])
            with slide.opened() as opened:
                crop = resize(opened.read(box, max(box.width / 120, 1)), 120, 120)
            sheet.paste(Image.fromarray(crop), (index % 6 * 124 + 2, index // 6 * 124 + 2))
        sheet.save(folder / "false-positives.png")
    return len(errors)
