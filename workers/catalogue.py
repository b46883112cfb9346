"""The analyses that Gametrics offers."""

from workers import follicles, morphology, motility

ANALYSES = {
    each.kind: each for each in (follicles.ANALYSIS, motility.ANALYSIS, morphology.ANALYSIS)
}
TRAINING_QUEUE = "training"
QUEUES = (*(each.queue for each in ANALYSES.values()), TRAINING_QUEUE)
