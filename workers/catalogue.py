"""The analyses that Gametrics offers."""

from workers import follicles, morphology, motility

ANALYSES = {
    each.kind: each for each in (follicles.ANALYSIS, motility.ANALYSIS, morphology.ANALYSIS)
}
QUEUES = tuple(each.queue for each in ANALYSES.values())
