import pandas as pd

from workers.reports.tables import write_csv


def test_text_stays_text_and_flags_are_words(tmp_path):
    rows = {
        "file": ["=SUM(A1)", "-1.mp4", 'a "b", c'],
        "x": [-1.5, None, 2],
        "flag": pd.array([True, None, False], "boolean"),
    }
    write_csv(pd.DataFrame(rows), tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text().splitlines() == [
        "file,x,flag",
        "'=SUM(A1),-1.5,true",
        "'-1.mp4,,",
        '"a ""b"", c",2.0,false',
    ]
