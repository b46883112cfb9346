"""The analyses that Gametrics offers."""

from workers import follicles, morphology, motility
from workers.core.analysis import AnyAnalysis

_OFFERED: list[AnyAnalysis] = [follicles.ANALYSIS, motility.ANALYSIS, morphology.ANALYSIS]

ANALYSES = {analysis.kind: analysis for analysis in _OFFERED}
TRAINING_QUEUE = "training"
QUEUES = (*dict.fromkeys(analysis.queue for analysis in _OFFERED), TRAINING_QUEUE)
