"""Remove a file from a sample."""

from sqlalchemy import select
from sqlalchemy.orm import Session
from werkzeug.exceptions import Conflict

from server.auth import audit
from server.runtime.lab import Lab
from server.studies.file_groups import in_folder, inputs_containing
from workers.formats import archives
from workers.jobs.overnight import reconciliation
from workers.pipeline.inputs import slide_folder
from workers.store import current_results
from workers.store.contents import lock_sample
from workers.store.disk import discard
from workers.store.tables import UNFINISHED, File, Job, JobInput


def remove_file(lab: Lab, file: File) -> None:
    """Remove a file, or an MRXS slide with its folder, unless a result depends on it."""
    if file.complete and archives.is_zip(file.name):
        raise Conflict("The zip has been unpacked. Remove the files that it held.")
    with lab.database.write() as session:
        lock_sample(session, file.sample_id)
        needed = Job.state.in_(UNFINISHED) | (
            Job.results_folder.is_not(None) & JobInput.error.is_(None)
        )
        whole = [file, *inputs_containing(lab, session, file)] if file.complete else [file]
        uses = select(Job.id).join(JobInput).where(needed)
        job_id = session.scalar(uses.where(JobInput.file_id.in_([f.id for f in whole])).limit(1))
        if job_id and file.presence == "present":
            raise Conflict(f"{file.name} cannot be removed, because analysis {job_id} uses it.")
        chosen = File.id == file.id
        if file.complete:  # with any upload that was to replace it
            chosen |= File.folded_name == file.folded_name
        if (folder := slide_folder(file.folded_name)) and _is_only_version(session, file):
            chosen |= in_folder(folder)
        chosen &= File.sample_id == file.sample_id
        removed = session.scalars(select(File).where(chosen)).all()
        audit.record(session, "deleted", file)
        for gone in removed:
            if gone.origin:
                reconciliation.remove_watched_file(session, gone)
            else:
                session.delete(gone)
        current_results.refresh(session, file.sample_id)
        for gone in removed:
            lab.disk.partial(gone).unlink(missing_ok=True)
            if gone.complete and not gone.origin:
                discard(lab.disk.path(gone))
            discard(lab.disk.cache(gone))


def _is_only_version(session: Session, file: File) -> bool:
    """False for an unfinished upload beside the whole file that it was to replace."""
    whole = select(File.id).filter_by(sample_id=file.sample_id, complete=True)
    return session.scalar(whole.filter_by(folded_name=file.folded_name)) in (None, file.id)
