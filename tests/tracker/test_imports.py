import pytest

from tracker import InputError, read_tracks, score_tracks


def speed(folder, header, row, **options):
    (folder / "tracks.csv").write_text("\n".join([header, *map(row, reversed(range(30)))]))
    tracks = score_tracks(read_tracks(folder / "tracks.csv", **options).points)
    return tracks["track"].item(), round(tracks["vsl"].item(), 1)


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("track,frame,x,y", lambda n: f"07,{n},{4 * n},1", {"mpp": 0.5, "fps": 25}),
        (
            "Track ID;Time (s);X (µm);Y (µm)",
            lambda n: f"07;{n / 25};{2 * n};1".replace(".", ","),
            {},
        ),
        ("track,t,x,y\n,ms,µm,µm", lambda n: f"07,{40 * n},{2 * n},1", {}),
        ("particle,t [ms],x_mm,y_mm", lambda n: f"07,{40 * n},{n / 500},1", {"mpp": 9}),
        ("track,time,x,y", lambda n: f"07,{n / 25},{4 * n},1", {"mpp": 0.5}),
        ("track,time,x,y", lambda n: f"07,{n / 50},{4 * n},1", {"mpp": 0.5, "fps": 25}),
        (
            "track,frame,x,y,z",
            lambda n: f"07,{n},{2.4 * n},1,{0.4 * n}",
            {"mpp": 0.5, "fps": 25, "z_step": 4},
        ),
    ],
)
def test_plain_tables_in_any_units(tmp_path, header, row, options):
    assert speed(tmp_path, header, row, **options) == ("07", 50)


@pytest.mark.parametrize(
    ("header", "row", "options", "cause"),
    [
        ("track,frame,x,y", lambda n: f"1,{n},{n},1", {"fps": 25}, "--mpp"),
        ("track,frame,x,y", lambda n: f"1,{n},{n},1", {"mpp": 1}, "--fps"),
        ("track,time,x,y", lambda n: f"1,{40 * n},{n},1", {"mpp": 1}, "no unit of time"),
        ("track,frame,x,y,z", lambda n: f"1,{n},1,1,{n}", {"mpp": 1, "fps": 25}, "--z-step"),
        ("track,frame,x,y", lambda n: f"1,{n // 2},{n},1", {"mpp": 1, "fps": 25}, "two positions"),
        ("frame,x,y", lambda n: f"{n},{n},1", {}, "No row of headings with track"),
    ],
)
def test_nothing_is_guessed(tmp_path, header, row, options, cause):
    with pytest.raises(InputError, match=cause):
        speed(tmp_path, header, row, **options)


@pytest.mark.parametrize(
    ("name", "options", "first"),
    [
        ("imaris_tcell_Position.csv", {"fps": 1}, ("1000094185", 0, 611.141, 14.2917)),
        ("mtrackj_example.mdf", {"fps": 1, "mpp": 0.5}, ("1", 0, 391, None)),
        ("trackmate7_spots_sperm_uterus.csv", {"fps": 1}, ("0", 14, 50.150149, None)),
        ("trackmate_FakeTracks.xml", {"fps": 1, "mpp": 2}, ("0", 0, 128.008201, None)),
        ("trackpy_sperm_9fps.csv", {"fps": 9, "mpp": 1}, ("0", 0, 303.476947, None)),
    ],
)
def test_files_as_other_programs_write_them(data, name, options, first):
    path = data / "motility/exports" / name
    points = read_tracks(path, **options).points
    track, frame, x_um, z_um = first
    [row] = points[(points["track"] == track) & (points["frame"] == frame)].itertuples()
    assert row.x_um == pytest.approx(x_um)
    assert row.z_um == z_um if z_um else points["z_um"].isna().all()
    assert len(score_tracks(points)) > 1
    with pytest.raises(InputError, match="--fps"):
        read_tracks(path, mpp=1)
