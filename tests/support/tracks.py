"""Tables of tracks for tests to import."""

import numpy as np
import pandas as pd


def from_one_point(folder):
    """Tracks 0 to 3 swim right, down, left and up from the origin, 100 µm in 121 frames."""
    along, path = np.linspace(0, 100, 121), folder / "tracks.csv"
    tracks = (
        pd.DataFrame({"track": n, "time_s": along / 50, "x_um": x * along, "y_um": y * along})
        for n, (x, y) in enumerate([(1, 0), (0, 1), (-1, 0), (0, -1)])
    )
    pd.concat(tracks).to_csv(path, index=False)
    return path
