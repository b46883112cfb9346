"""Classify hyperactivation against a control. docs/hyperactivation.md gives the method."""

import json
import pathlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from tracker.errors import InputError
from tracker.kinematics import FEWEST_POINTS, SMOOTHING_S, can_score, grade, kinematics
from tracker.paths import Path, paths
from tracker.types import Array
from tracker.voters import Voters, fit_voters

FEATURES = ("sdofdv", "lin", "str", "wob")
WINDOW_S = 1.0
FEWEST_TRACKS = 10
_RATE_TOLERANCE = 1.15
_CONTROL_DEVIATIONS = 2.5
_FORMAT = "gametrics-hyperactivation-1"


class NotAssessedError(InputError):
    """No classifier can be fitted to these tracks. The message says why."""


class Sampling(NamedTuple):
    """The frame interval, window length and smoothing at which features are measured."""

    interval_s: float
    window_s: float
    smoothing_s: float = SMOOTHING_S

    def windows(self, path: Path) -> Array:
        """Return rows of start, end, VCL and the features, for windows that overlap by half."""
        if self.interval_s > _RATE_TOLERANCE * median_interval([path]):
            steps = np.arange(int(path.duration_s / self.interval_s + 1e-6) + 1)
            path = path.at(path.time_s[0] + self.interval_s * steps)
        count = max(round(2 * path.duration_s / self.window_s) - 1, 1)
        length = self.window_s if count > 1 else path.duration_s
        rows = []
        for start in np.linspace(path.time_s[0], path.time_s[-1] - length, count):
            inside = slice(*np.searchsorted(path.time_s, (start - 1e-6, start + length + 1e-6)))
            if can_score(path.time_s[inside]):
                scores = vars(kinematics(path.time_s[inside], path.xy_um[inside], self.smoothing_s))
                rows.append([start, start + length, *(scores[name] for name in ("vcl", *FEATURES))])
        table = np.reshape(rows, (-1, 7))
        return np.asarray(table[np.isfinite(table).all(1)])

    def describe(self, tracks: Sequence[Path]) -> Array:
        """Return each track's VCL and features, averaged over its windows."""
        windows = [rows[:, 2:].mean(0) for rows in map(self.windows, tracks) if len(rows)]
        return np.reshape(windows, (-1, 5))


@dataclass(frozen=True)
class Classifier:
    sampling: Sampling
    min_vcl: float
    """A cell slower than this is never hyperactivated, however erratic its path."""
    centre: Array
    scale: Array
    voters: Voters
    axis: Array
    control_limit: float
    """The upper limit of the control's normal range along `axis`, the voters' mean normal."""
    control: Array
    treated: Array
    """The VCL and features of the motile tracks that it was fitted on."""

    def standardised(self, measured: Array) -> Array:
        return np.asarray((measured[:, 1:] - self.centre) / self.scale)

    def predict(self, measured: Array) -> tuple[Array, Array]:
        """Return the share of votes for hyperactivated, and the verdict, for each row."""
        features = self.standardised(measured)
        vote = self.voters.share(features)
        unusual = (features @ self.axis > self.control_limit) & (measured[:, 0] >= self.min_vcl)
        return vote, (vote > 0.5) & unusual

    @property
    def control_percent(self) -> float:
        return float(100 * self.predict(self.control)[1].mean())

    @cached_property
    def p_value(self) -> float:
        """Fisher's exact test that the treated group holds more hyperactivated tracks."""
        control, treated = self.predict(self.control)[1], self.predict(self.treated)[1]
        total, positives = len(control) + len(treated), control.sum() + treated.sum()
        return float(hypergeom.sf(treated.sum() - 1, total, positives, len(treated)))

    @property
    def separates(self) -> bool:
        """Whether treatment significantly fills the second cluster, which k-means always finds."""
        return self.p_value < 0.05

    def classify(self, points: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return verdicts for each scored track, and for the windows along each motile one."""
        tracks, windows, separates = [], [np.empty((0, 7))], self.separates
        window_tracks: list[Any] = []
        for track, path in paths(points).items():
            if not can_score(path.time_s):
                continue
            is_motile = grade(*path) != "d"
            rows = self.sampling.windows(path) if is_motile else windows[0]
            tracks.append((track, is_motile, *(rows[:, 2:].mean(0) if len(rows) else [np.nan] * 5)))
            windows.append(rows)
            window_tracks += [track] * len(rows)
        by_track = pd.DataFrame(tracks, columns=["track", "motile", "vcl", *FEATURES])
        by_window = pd.DataFrame(np.vstack(windows), columns=["start_s", "end_s", "vcl", *FEATURES])
        for table in (by_track, by_window):
            measured = table[["vcl", *FEATURES]].to_numpy(float)
            vote, verdict = self.predict(measured)
            table["vote"] = np.where(np.isnan(measured[:, 0]), np.nan, vote)
            table["hyperactivated"] = pd.array(verdict & separates, "boolean")
        is_unknown = by_track["motile"].astype(bool) & by_track["vote"].isna()
        by_track.loc[is_unknown, "hyperactivated"] = pd.NA
        return by_track.drop(columns="motile"), by_window.assign(track=window_tracks)


@dataclass(frozen=True, eq=False)
class Experiment:
    """The motile tracks of a control and of a treated group. A saved model holds just these."""

    control: Sequence[Path]
    treated: Sequence[Path]
    species: str = ""

    @classmethod
    def of(
        cls, control: Sequence[pd.DataFrame], treated: Sequence[pd.DataFrame], species: str = ""
    ) -> Self:
        """Build an experiment from one table of points for each video of each group."""

        def motile(tables: Sequence[pd.DataFrame]) -> list[Path]:
            every = (path for points in tables for path in paths(points).values())
            return [path for path in every if can_score(path.time_s) and grade(*path) != "d"]

        return cls(motile(control), motile(treated), species)

    def sampling_for(self, points: pd.DataFrame, smoothing_s: float = SMOOTHING_S) -> Sampling:
        """Choose a sampling that suits both the experiment and `points`, without upsampling."""
        groups = self._groups()
        tracks = [path for path in paths(points).values() if can_score(path.time_s)] or groups[0]
        base_s = max(map(median_interval, groups))
        given_s = median_interval(tracks)
        interval_s = given_s if given_s > _RATE_TOLERANCE * base_s else base_s
        window_s = max(WINDOW_S, 2 * FEWEST_POINTS * interval_s)
        if (typical_s := float(np.median([path.duration_s for path in tracks]))) < 0.7 * window_s:
            window_s = typical_s
        return Sampling(round(interval_s, 6), round(window_s, 1), smoothing_s)

    def fit(self, sampling: Sampling) -> Classifier:
        control, treated = (sampling.describe(group) for group in self._groups())
        if min(len(control), len(treated)) < FEWEST_TRACKS:
            raise NotAssessedError(
                f"at a point every {sampling.interval_s:g} s, too few tracks of the control or the "
                f"treated group last for {FEWEST_POINTS} points. Record those groups for longer."
            )
        # Weak cells twitch on the spot, which the four features mistake for hyperactivation.
        straighter = control[:, 2] >= np.median(control[:, 2])
        min_vcl = 0.5 * float(np.median(control[straighter, 0]))
        pool = np.vstack([control, treated])
        is_vigorous = pool[:, 0] >= min_vcl
        pool, is_control = pool[is_vigorous, 1:], (np.arange(len(pool)) < len(control))[is_vigorous]
        centre, scale = pool.mean(0), pool.std(0).clip(1e-6)
        features = (pool - centre) / scale
        voters = fit_voters(features, is_control)
        axis = voters.normals.mean(0)
        projected = features[is_control] @ axis
        spread = 1.4826 * np.median(np.abs(projected - np.median(projected)))
        # A cluster that swims straighter than the control is not hyperactivated.
        limit = np.median(projected) + _CONTROL_DEVIATIONS * spread if axis[1] < 0 else np.inf
        return Classifier(sampling, min_vcl, centre, scale, voters, axis, limit, control, treated)

    def classify(self, points: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        return self.fit(self.sampling_for(points)).classify(points)

    def save(self, file: pathlib.Path | str) -> None:
        control, treated = (
            [np.column_stack(path).round(6).tolist() for path in group] for group in self._groups()
        )
        saved = {"format": _FORMAT, "species": self.species, "control": control, "treated": treated}
        pathlib.Path(file).write_text(json.dumps(saved, separators=(",", ":")))

    @classmethod
    def load(cls, file: pathlib.Path | str) -> Self:
        try:
            saved = json.loads(pathlib.Path(file).read_bytes())
            control, treated = (
                [Path(table[:, 0], table[:, 1:]) for table in map(np.array, saved[group])]
                for group in ("control", "treated")
            )
            if saved["format"] == _FORMAT:
                return cls(control, treated, saved["species"])
        except (OSError, ValueError, LookupError, TypeError):
            pass
        raise InputError(
            f"The model {pathlib.Path(file).name} is missing or is not a hyperactivation model. "
            "Name the hyperactivation.json of an analysis that had a control."
        )

    def _groups(self) -> tuple[Sequence[Path], Sequence[Path]]:
        if min(len(self.control), len(self.treated)) < FEWEST_TRACKS:
            raise NotAssessedError(
                f"the control has {len(self.control)} motile tracks and the treated group "
                f"{len(self.treated)}. Each needs {FEWEST_TRACKS}: add fields."
            )
        return self.control, self.treated


def median_interval(tracks: Sequence[Path]) -> float:
    return float(np.median(np.concatenate([np.diff(path.time_s) for path in tracks])))
