"""Measure how well experts agree with each other."""

from collections.abc import Mapping, Sequence
from itertools import chain, combinations

import numpy as np
import pandas as pd

from workers.core.data import Figure
from workers.core.statistics import kappa
from workers.core.types import Array

Answers = Mapping[str, Sequence[frozenset[str] | None]]
"""For each expert, the classes that they gave each cell, or None if they did not label it."""


def levels(answers: Answers) -> list[Figure]:
    """Count the cells with several answers on which all, some or no two experts agree."""
    cells = zip(*answers.values(), strict=True)
    given = ([answer for answer in cell if answer is not None] for cell in cells)
    distinct = np.array([(len(set(row)), len(row)) for row in given if len(row) > 1])
    if not len(distinct):
        return []
    total, none = (distinct[:, 0] == 1).sum(), (distinct[:, 0] == distinct[:, 1]).sum()
    counts = {"total": total, "partial": len(distinct) - total - none, "none": none}
    words = {"total": "All experts agree", "partial": "Some agree", "none": "No two agree"}
    return [Figure(f"agreement_{k}", words[k], int(count), "cells") for k, count in counts.items()]


def by_pair(answers: Answers) -> pd.DataFrame:
    """Cohen's kappa for each pair, over whole answers and class by class.

    Fisher's exact test asks whether the two call a class independently of each other.
    """
    rows = []
    for one, other in combinations(answers, 2):
        from scipy.stats import fisher_exact  # slow to load, and most results have one reviewer

        both = zip(answers[one], answers[other], strict=True)
        pairs = [(a, b) for a, b in both if a is not None and b is not None]
        if not pairs:
            continue
        kinds = {answer: index for index, answer in enumerate(set(chain(*pairs)))}
        table: Array = np.zeros((len(kinds),) * 2)
        np.add.at(table, tuple(np.array([(kinds[a], kinds[b]) for a, b in pairs]).T), 1)
        rows.append([one, other, "all", len(pairs), table.trace() / len(pairs), kappa(table), None])
        for name in sorted({name for answer in kinds for name in answer}):
            calls = [2 * (name in a) + (name in b) for a, b in pairs]
            table = np.bincount(calls, minlength=4).reshape(2, 2)
            scores = table.trace() / len(pairs), kappa(table), fisher_exact(table).pvalue
            rows.append([one, other, name, len(pairs), *scores])
    columns = ["expert", "other", "class", "cells", "agreement", "kappa", "fisher_p"]
    return pd.DataFrame(rows, columns=columns)
