"""A study of simulated samples, for a first look."""

from pathlib import Path
from tempfile import TemporaryDirectory

from server.api import schemas
from server.api.schemas import Reply, reply
from server.api.studies import StudyRecord
from server.context import lab, user
from server.studies import creation, submission, uploads
from workers.catalogue import ANALYSES
from workers.store.tables import Sample

api = schemas.blueprint("examples")


@api.post("/examples", responses={201: StudyRecord})
def load_examples() -> Reply:
    """Make a study with a simulated sample of each kind, and queue their analyses."""
    with lab().database.write() as session:
        study = creation.add_study(session, "Simulated examples", user())
    for analysis in ANALYSES.values():
        with TemporaryDirectory() as folder:
            paths, settings = analysis.write_example(Path(folder))
            name, species = f"Simulated {analysis.input_noun.split()[0]}", settings["species"]
            sample = Sample(study_id=study.id, name=name, species=species, simulated=True)
            with lab().database.write() as session:
                session.add(sample)
            for path in paths:
                file = uploads.reserve(lab(), sample.id, path.name, path.stat().st_size)
                with path.open("rb") as data:
                    uploads.receive(lab(), file, 0, data)
        submission.start([sample], analysis, "analyse", settings)
    return reply(StudyRecord.model_validate(study), 201)
