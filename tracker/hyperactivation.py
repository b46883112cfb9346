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
_SAME_RATE = 1.15
_USUAL_DEVIATIONS = 2.5
_FORMAT = "gametrics-hyperactivation-1"


class NotAssessedError(InputError):
    """The tracks do not allow a classifier. The message says why."""


class Sampling(NamedTuple):
    """The conditions that features are measured under."""

    interval_s: float
    window_s: float
    smoothing_s: float = SMOOTHING_S

    def windows(self, path: Path) -> Array:
        """Rows of start, end, VCL and the features, for windows that overlap by half."""
        if self.interval_s > _SAME_RATE * interval_of([path]):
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
        """Each track's VCL and features, as means over its windows."""
        windows = [rows[:, 2:].mean(0) for rows in map(self.windows, tracks) if len(rows)]
        return np.reshape(windows, (-1, 5))


@dataclass(frozen=True)
class Classifier:
    sampling: Sampling
    least_vcl: float
    """A cell slower than this is feeble, however erratic."""
    centre: Array
    scale: Array
    voters: Voters
    axis: Array
    usual_up_to: float
    """How far along `axis` the control's own cells reach."""
    control: Array
    treated: Array
    """The VCL and features of the motile tracks that it was fitted on."""

    def standardised(self, described: Array) -> Array:
        return np.asarray((described[:, 1:] - self.centre) / self.scale)

    def predict(self, described: Array) -> tuple[Array, Array]:
        """The share of voters that say hyperactivated, and the verdict."""
        features = self.standardised(described)
        vote = self.voters.share(features)
        unusual = (features @ self.axis > self.usual_up_to) & (described[:, 0] >= self.least_vcl)
        return vote, (vote > 0.5) & unusual

    @property
    def control_percent(self) -> float:
        return float(100 * self.predict(self.control)[1].mean())

    @cached_property
    def p_value(self) -> float:
        """Fisher's exact test that the treated group holds more hyperactivated tracks."""
        (usual, control), (found, treated) = (
            (int(self.predict(group)[1].sum()), len(group))
            for group in (self.control, self.treated)
        )
        return float(hypergeom.sf(found - 1, control + treated, usual + found, treated))

    @property
    def separates(self) -> bool:
        """Two-means always finds two clusters. They count only if treatment fills the second."""
        return self.p_value < 0.05

    def classify(self, points: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Verdicts for each scored track, and for the windows along each motile one."""
        tracks, windows, separates = [], [np.empty((0, 7))], self.separates
        owners: list[Any] = []
        for track, path in paths(points).items():
            if not can_score(path.time_s):
                continue
            is_motile = grade(*path) != "d"
            rows = self.sampling.windows(path) if is_motile else windows[0]
            tracks.append((track, is_motile, *(rows[:, 2:].mean(0) if len(rows) else [np.nan] * 5)))
            windows.append(rows)
            owners += [track] * len(rows)
        whole = pd.DataFrame(tracks, columns=["track", "motile", "vcl", *FEATURES])
        along = pd.DataFrame(np.vstack(windows), columns=["start_s", "end_s", "vcl", *FEATURES])
        for table in (whole, along):
            described = table[["vcl", *FEATURES]].to_numpy(float)
            vote, verdict = self.predict(described)
            table["vote"] = np.where(np.isnan(described[:, 0]), np.nan, vote)
            table["hyperactivated"] = pd.array(verdict & separates, "boolean")
        whole.loc[whole["motile"].astype(bool) & whole["vote"].isna(), "hyperactivated"] = pd.NA
        return whole.drop(columns="motile"), along.assign(track=owners)


@dataclass(frozen=True, eq=False)
class Experiment:
    """The motile tracks of a control and of a treated group. They are the saved model."""

    control: Sequence[Path]
    treated: Sequence[Path]
    species: str = ""

    @classmethod
    def of(
        cls, control: Sequence[pd.DataFrame], treated: Sequence[pd.DataFrame], species: str = ""
    ) -> Self:
        """From a table of points for each video of each group."""

        def motile(tables: Sequence[pd.DataFrame]) -> list[Path]:
            every = (path for points in tables for path in paths(points).values())
            return [path for path in every if can_score(path.time_s) and grade(*path) != "d"]

        return cls(motile(control), motile(treated), species)

    def sampling_for(self, points: pd.DataFrame, smoothing_s: float = SMOOTHING_S) -> Sampling:
        """The slower interval and the shorter tracks set the conditions. Nothing is upsampled."""
        groups = self._groups()
        other = [path for path in paths(points).values() if can_score(path.time_s)] or groups[0]
        own = max(map(interval_of, groups))
        interval_s = interval_of(other) if interval_of(other) > _SAME_RATE * own else own
        window_s = max(WINDOW_S, 2 * FEWEST_POINTS * interval_s)
        if (typical_s := float(np.median([path.duration_s for path in other]))) < 0.7 * window_s:
            window_s = typical_s
        return Sampling(round(interval_s, 6), round(window_s, 1), smoothing_s)

    def fit(self, sampling: Sampling) -> Classifier:
        control, treated = (sampling.describe(group) for group in self._groups())
        if min(len(control), len(treated)) < FEWEST_TRACKS:
            raise NotAssessedError(
                f"at a point every {sampling.interval_s:g} s, too few tracks of the control or the "
                f"treated group last for {FEWEST_POINTS} points. Record those groups for longer."
            )
        # Feeble cells twitch without getting anywhere, which the four features take for thrashing.
        straighter = control[:, 2] >= np.median(control[:, 2])
        least_vcl = 0.5 * float(np.median(control[straighter, 0]))
        pool = np.vstack([control, treated])
        is_vigorous = pool[:, 0] >= least_vcl
        pool, is_control = pool[is_vigorous, 1:], (np.arange(len(pool)) < len(control))[is_vigorous]
        centre, scale = pool.mean(0), pool.std(0).clip(1e-6)
        features = (pool - centre) / scale
        voters = fit_voters(features, is_control)
        axis = voters.normals.mean(0)
        along = features[is_control] @ axis
        spread = 1.4826 * np.median(np.abs(along - np.median(along)))
        # A cluster that swims straighter than the control is something else.
        limit = np.median(along) + _USUAL_DEVIATIONS * spread if axis[1] < 0 else np.inf
        return Classifier(sampling, least_vcl, centre, scale, voters, axis, limit, control, treated)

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


def interval_of(tracks: Sequence[Path]) -> float:
    return float(np.median(np.concatenate([np.diff(path.time_s) for path in tracks])))
