"""Figures that more than one analysis reports."""

from scipy.special import betaincinv

from workers.analysis import Figure


def share(key: str, label: str, count: float, total: float) -> Figure:
    """A percentage with its exact (Clopper-Pearson) 95% interval."""
    if not total:
        return Figure(key, label, None, "%")
    rest = total - count
    low = betaincinv(count, rest + 1, 0.025) if count > 0 else 0
    high = betaincinv(count + 1, rest, 0.975) if rest > 0 else 1
    interval = round(100 * float(low), 1), round(100 * float(high), 1)
    return Figure(key, label, round(100 * count / total, 1), "%", interval)
