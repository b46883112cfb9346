"""Speed, memory and accuracy of tracking, and of the hyperactivation ensemble."""

from functools import partial
from importlib.util import find_spec
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np
import trackpy
from sklearn.cluster import KMeans

from benchmarks.measuring import analyse, command, public_data, run_parts, timed
from tracker.hyperactivation import Experiment, Sampling
from tracker.kinematics import can_score, kinematics
from tracker.paths import lengths
from tracker.types import Array
from tracker.video import open_video
from tracker.voters import SAMPLED, VOTERS, fit_voters
from workers.core.data import Setup
from workers.core.species import SPECIES
from workers.core.threads import cores, in_parallel
from workers.motility import MotilityParameters, summary
from workers.motility.simulation.simulator import Chamber, swimming_paths, write_video


def speed(_folder: Path) -> None:
    """VISEM video 11 to scores, against trackpy.batch and link on the same cores."""
    path = public_data() / "motility/visem/11.mp4"

    def peer() -> None:
        frames = [frame.image for frame in open_video(path)]
        trackpy.link(trackpy.batch(frames, 11, minmass=500, processes=cores()), 15, memory=3)

    trackpy.quiet()
    trackpy.locate(next(iter(open_video(path))).image, 11)  # numba compiles on the first call
    peer_s, _ = timed(peer)  # first, as a process must not fork once torch has started threads
    analyse("motility", public_data() / "motility/svia/S_0002.mp4", species="human", mpp=0.33)
    own_s, _ = timed(lambda: analyse("motility", path, species="human", mpp=0.5))
    frames, numba = open_video(path).frames, "with" if find_spec("numba") else "without"
    print(
        f"{frames / own_s:.0f} frames a second; "
        f"trackpy {numba} numba {frames / peer_s:.0f}; ratio {peer_s / own_s:.1f}"
    )


def memory(folder: Path) -> None:
    """The command on a video, and on one ten times as long."""
    frames = [
        frame.image for frame in islice(open_video(public_data() / "motility/visem/11.mp4"), 500)
    ]
    for count in (1000, 10_000):
        write_video(islice(cycle(frames + frames[::-1]), count), folder / "film.mp4", 49)
        options = "--species=human", "--mpp=0.5", "--out", folder / "out"
        print(
            "{} frames: {:.1f} s, {:.0f} MB".format(
                count, *command("motility", folder / "film.mp4", *options)
            )
        )


def _film(folder: Path, species: str, cells: int, fps: int, seed: int) -> tuple[Path, Array]:
    """A video, and for each true pass through it: points, whether it is motile, VCL, VSL, VAP."""
    head_um = SPECIES[species].head_length_um
    mpp, times = head_um / 9, np.arange(2 * fps) / fps
    chamber = Chamber(np.random.default_rng(seed), (640, 480), mpp, cells, 0.6, head_um)
    write_video(map(chamber.frame, times), path := folder / f"{seed}.mp4", fps)
    rows = []
    every = np.array([chamber.positions(time) for time in times]).swapaxes(0, 1)
    for swimmer, xy in zip(chamber.swimmers, every, strict=True):
        seen = np.flatnonzero(((xy >= 8.5) & (xy <= (630.5, 470.5))).all(1))
        jumps = (np.diff(seen) > 1) | (lengths(np.diff(xy[seen], axis=0)) > 200)
        for run in np.split(seen, np.flatnonzero(jumps) + 1):
            speeds = [np.nan] * 3
            if swimmer.speed and can_score(times[run]):
                scores = kinematics(times[run], xy[run] * mpp)
                speeds = [scores.vcl, scores.vsl, scores.vap]
            rows.append([len(run), swimmer.speed > 0, *speeds])
    return path, np.array(rows)


def accuracy(folder: Path) -> None:
    """Samples of about 240 cells in two-second videos: error of medians (%) and motile share."""
    human = [("human", *pair) for pair in ((20, 60), (40, 60), (120, 60), (40, 30), (40, 120))]
    for number, (species, cells, fps) in enumerate([*human, ("mouse", 40, 60)]):
        seeds = range(600 + 20 * number, 600 + 20 * number + 240 // cells)
        paths, passes = zip(
            *in_parallel(partial(_film, folder, species, cells, fps), seeds), strict=True
        )
        tables = analyse(
            "motility", *paths, species=species, mpp=SPECIES[species].head_length_um / 9
        )
        found = {
            f.key: f.value or 0
            for f in summary.figures(tables, Setup(MotilityParameters(species=species), []))
        }
        true = np.vstack(passes)
        scored = true[np.isfinite(true).all(1)]
        medians = np.quantile(scored[:, 2:], 0.5, 0, weights=scored[:, 0], method="inverted_cdf")
        errors = 100 * (np.array([found[key] for key in ("vcl", "vsl", "vap")]) / medians - 1)
        motile = found["motile_percent"] - 100 * np.average(true[:, 1], weights=true[:, 0])
        shown = "VCL {:+.1f}, VSL {:+.1f}, VAP {:+.1f}, motile {:+.1f}".format(*errors, motile)
        print(f"{species}, {cells} cells, {fps} fps: {shown}", flush=True)


def hyperactivation(_folder: Path) -> None:
    """Simulated mixtures among 30% immotile cells, and the fit against a scikit-learn loop."""
    for percent, seed in product((0, 20, 90), (11, 12, 13)):
        rng, still = np.random.default_rng(seed + percent), ["immotile"] * 86
        kinds = ["hyperactivated"] * 2 * percent + ["progressive"] * 2 * (100 - percent)
        control, treated = (
            swimming_paths(rng, ["progressive"] * 200 + still),
            swimming_paths(rng, kinds + still),
        )
        tracks, _ = Experiment.of([control], [treated]).classify(treated)
        print(f"{percent}% of motile cells: called {tracks['hyperactivated'].sum() / 2:.1f}%")

    rng = np.random.default_rng(0)
    pool = swimming_paths(rng, ["progressive"] * 880 + ["hyperactivated"] * 120)
    features = Sampling(1 / 60, 1).describe(Experiment.of([pool], []).control)[:, 1:]
    features, is_control = (
        (features - features.mean(0)) / features.std(0),
        np.arange(len(features)) < 500,
    )

    def loop() -> Array:
        votes = []
        for seed in range(VOTERS):
            drawn = rng.choice(features, round(SAMPLED * len(features)))
            labels = KMeans(2, n_init=1, random_state=seed).fit(drawn).predict(features)
            votes.append(labels != (labels[is_control].mean() > 0.5))
        return np.asarray(np.mean(votes, 0))

    own_s, own = timed(lambda: fit_voters(features, is_control).share(features))
    peer_s, peer = timed(loop)
    print(
        f"{len(features)} tracks: {own_s * 1000:.0f} ms against {peer_s * 1000:.0f} ms, ratio "
        f"{peer_s / own_s:.0f}; {((own > 0.5) == (peer > 0.5)).mean():.1%} of verdicts agree"
    )


if __name__ == "__main__":
    run_parts(speed, memory, accuracy, hyperactivation)
