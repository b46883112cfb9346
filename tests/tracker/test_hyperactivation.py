import numpy as np
import pytest
from sklearn.cluster import KMeans

from tracker import Experiment, InputError
from tracker.hyperactivation import NotAssessedError
from tracker.voters import fit_voters
from workers.motility.simulation.simulator import swimming_paths


def sample(seed, hyperactivated, progressive, immotile=30, **options):
    kinds = ["hyperactivated"] * hyperactivated + ["progressive"] * progressive
    return swimming_paths(np.random.default_rng(seed), kinds + ["immotile"] * immotile, **options)


@pytest.fixture(scope="module")
def experiment():
    return Experiment.of([sample(0, 0, 100, seconds=3)], [sample(1, 30, 70, seconds=3)])


@pytest.mark.parametrize("percent", [0, 5, 20, 90])
def test_mixtures_with_immotile_cells(percent):
    treated = sample(2, percent, 100 - percent)
    tracks, _ = Experiment.of([sample(0, 0, 100)], [treated]).classify(treated)
    assert tracks["hyperactivated"].sum() == pytest.approx(percent, abs=4)
    assert not tracks["hyperactivated"].tail(30).any()


def test_a_saved_model_classifies_another_sample(experiment, tmp_path):
    experiment.save(tmp_path / "model.json")
    other = sample(3, 10, 40)
    tracks, _ = Experiment.load(tmp_path / "model.json").classify(other)
    assert (
        tracks["hyperactivated"].tolist()
        == experiment.classify(other)[0]["hyperactivated"].tolist()
    )
    assert tracks["hyperactivated"].sum() == pytest.approx(10, abs=2)
    (tmp_path / "model.json").write_text("[]")
    with pytest.raises(InputError, match="not a hyperactivation model"):
        Experiment.load(tmp_path / "model.json")


def test_slow_3d_tracks_are_judged_by_a_model_refitted_at_their_rate(experiment):
    slow = sample(4, 40, 10, seconds=3)
    slow = slow[(slow["time_s"] * 60).round() % 8 == 0]
    slow = slow.assign(y_um=slow["y_um"] * 0.6, z_um=slow["y_um"] * 0.8)
    classifier = experiment.fit(experiment.sampling_for(slow))
    assert classifier.sampling.interval_s == pytest.approx(8 / 60, abs=1e-5)
    assert classifier.control_percent < 10
    called = classifier.classify(slow)[0]["hyperactivated"]
    assert called[:40].sum() >= 25, "sampled below the beat, some are missed"
    assert called[40:].sum() <= 1


def test_faster_tracks_are_thinned_and_the_model_is_never_upsampled(experiment):
    fast = sample(5, 10, 40, fps=240)
    assert experiment.sampling_for(fast).interval_s == pytest.approx(1 / 60, abs=1e-5)
    assert experiment.classify(fast)[0]["hyperactivated"].sum() == pytest.approx(10, abs=2)


def test_tracks_too_slow_for_the_model(experiment):
    with pytest.raises(NotAssessedError, match="Record those groups for longer"):
        experiment.classify(sample(6, 5, 5, fps=1, seconds=20))


def test_windows_show_when_a_cell_switches(experiment):
    cell, later = sample(7, 0, 1, 0, seconds=3), sample(8, 1, 0, 0, seconds=3)
    steps = np.vstack([part[["x_um", "y_um"]].diff()[1:] for part in (cell, later)])
    switching = sample(0, 0, 1, 0, seconds=6)[1:].copy()
    switching[["x_um", "y_um"]] = steps.cumsum(0)
    _, windows = experiment.classify(switching)
    assert not windows.query("end_s < 3.1")["hyperactivated"].any()
    assert windows.query("start_s > 2.9")["hyperactivated"].all()


def test_the_voters_agree_with_scikit_learn_and_are_aligned():
    rng = np.random.default_rng(0)
    features = rng.normal(0, 1, (300, 4)) + 2.5 * (np.arange(300) >= 220)[:, None]
    share = fit_voters(features, np.arange(300) < 150).share(features)
    labels = KMeans(2, random_state=0).fit_predict(features)
    assert ((share > 0.5) == (labels != labels[0])).mean() > 0.99
    assert share[:150].mean() < 0.05
    assert 0 < ((share > 0) & (share < 1)).sum() < 60
