"""Run a claimed part of a job. Each step computes, then returns a function that stores that."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session, joinedload

from workers.catalogue import ANALYSES
from workers.core.calibration import Calibration, conflicts
from workers.core.data import Input
from workers.core.errors import InputError, prefix_errors
from workers.core.progress import Progress, within
from workers.core.summary import Summary
from workers.core.threads import batches
from workers.jobs.queue import lifecycle
from workers.pipeline import learning, results, running
from workers.pipeline.inputs import present_stamp
from workers.pipeline.validation import checksum_of
from workers.store import rows
from workers.store.database import Database
from workers.store.disk import Disk, discard
from workers.store.reviews import read_reviews
from workers.store.sources import source_of
from workers.store.tables import (
    RESULTS,
    UNFINISHED,
    File,
    Job,
    JobInput,
    Part,
    StoredReview,
    utc_now,
)

Write = Callable[[Session, Job], None]


class Work:
    def __init__(self, database: Database, disk: Disk, part: Part) -> None:
        self.database, self.disk, self.part = database, disk, part
        with database.read() as session:
            job = session.get_one(Job, part.job_id)
            query = select(JobInput).where(JobInput.job_id == job.id).order_by(JobInput.id)
            if part.pieces:
                query = query.where(JobInput.name.in_({name for name, _ in part.pieces}))
            pickups = joinedload(JobInput.file).joinedload(File.pickup)
            self.inputs = session.scalars(query.options(pickups)).all()
            self.analysis, self.action = ANALYSES[job.kind], job.action
            self.from_reviews = job.from_reviews
            self.parameters = lifecycle.parameters_of(session, disk, job)
        self.sources = {job_input.name: disk.input(job_input) for job_input in self.inputs}
        # The folder is named by the claim, so that a worker that lost its lease overwrites nothing.
        self.folder = disk.results(job.id) / str(part.token)

    def do(self, progress: Progress) -> Write:
        steps = {"plan": self._plan, "run": self._run, "finish": self._finish, "learn": self._learn}
        return steps[self.part.step](progress)

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _conflicts(self, inputs: Sequence[JobInput]) -> dict[str, str]:
        known = {
            job_input.name: Calibration(**job_input.calibration)
            for job_input in inputs
            if job_input.calibration
        }
        return conflicts(known, self.parameters)

    def _plan(self, progress: Progress) -> Write:
        for job_input in self.inputs:
            source, file = self.sources[job_input.name], job_input.file
            stamp = present_stamp(self.analysis, source.path) if file and file.origin else None
            if stamp and not (file and file.pickup and file.pickup.has_stamp(stamp)):
                discard(source.cache)  # it may hold a conversion of what the file was before
        outcome = running.plan(self.analysis, self.parameters, [*self.sources.values()], progress)
        pieces = [(source.name, piece) for source, piece in outcome.pieces]

        def write(session: Session, job: Job) -> None:
            for name, checksum in outcome.checksums.items():
                named = (JobInput.job_id == job.id) & (JobInput.name == name)
                calibration = outcome.calibrations.get(name)
                record = update(JobInput).values(
                    sha256=checksum,
                    stamp=outcome.stamps[name],
                    calibration=calibration and calibration.model_dump(),
                )
                session.execute(record.where(named))
            lifecycle.refuse(session, job, outcome.errors)
            planning = select(Part.id).filter_by(job_id=job.id, step="plan")
            if not session.scalar(planning.where(Part.state.in_(UNFINISHED)).limit(1)):
                lifecycle.refuse(session, job, self._conflicts(job.inputs))
            parts = batches(pieces, self.analysis.pieces_per_part)
            lifecycle.add_planned(session, self.part, parts)

        return write

    def _run(self, progress: Progress) -> Write:
        refused = {job_input.name for job_input in self.inputs if job_input.error}
        pieces = [(self.sources[n], piece) for n, piece in self.part.pieces if n not in refused]
        outcome = running.run(self.analysis, self.parameters, pieces, progress)
        records = rows.as_records(outcome.tables, self.part.job_id, self.part.id)
        arithmetic = {source.name: self.analysis.engine.arithmetic(source) for source, _ in pieces}

        def write(session: Session, job: Job) -> None:
            rows.add_rows(session.connection(), records)
            for job_input in (
                job_input for job_input in self.inputs if job_input.name in arithmetic
            ):
                record = update(JobInput).filter_by(id=job_input.id)
                session.execute(record.values(arithmetic=arithmetic[job_input.name]))
            lifecycle.refuse(session, job, outcome.errors)

        return write

    def _finish(self, progress: Progress) -> Write:
        sources = list(self.sources.values())
        stamps = {job_input.name: job_input.stamp for job_input in self.inputs if job_input.stamp}
        late_errors = self._conflicts(self.inputs) | running.changed(self.analysis, sources, stamps)
        with self.database.read() as session:
            outcome = running.Outcome(
                checksums={
                    job_input.name: job_input.sha256
                    for job_input in self.inputs
                    if job_input.sha256
                },
                calibrations={s.name: s.calibration for s in sources if s.calibration},
                errors=late_errors
                | {job_input.name: job_input.error for job_input in self.inputs if job_input.error},
                tables=rows.read_rows(session, self.analysis, self.part.job_id),
            )
        # An input whose rows were reused may have no file. That only costs it its pictures.
        sources = [source_of(self.disk, self.analysis, job_input) for job_input in self.inputs]
        predictions, changed = results.conclude(
            self.analysis, self.parameters, sources, outcome, self.folder
        )
        result = results.build(self.analysis, predictions, progress=progress)
        result.save(self.folder)
        records = rows.as_records(changed, self.part.job_id, self.part.id)

        def write(session: Session, job: Job) -> None:
            for table in (RESULTS[name] for name in records):
                session.execute(delete(table).where(table.c.job_id == job.id))
            rows.add_rows(session.connection(), records)
            lifecycle.refuse(session, job, late_errors)
            self._record_result(job, result.summary)
            orphans = select(StoredReview.sha256).filter_by(file_id=None, kind=job.kind).distinct()
            orphaned = set(session.scalars(orphans)) if job.sample_id else set()
            for job_input in (
                job_input for job_input in job.inputs if job_input.sha256 in orphaned
            ):
                if job_input.file and job_input.sha256 and not job_input.error:
                    lifecycle.claim_reviews(session, job_input.file, job.kind, job_input.sha256)

        return write

    def _learn(self, progress: Progress) -> Write:
        sources = list(self.sources.values())
        if self.from_reviews:
            sources = [
                self._with_reviews(job_input, within(progress, 0, 0)) for job_input in self.inputs
            ]
            if not (sources := [source for source in sources if source.reviews]):
                raise InputError("The reviews have been undone, or their files have changed.")
        result = learning.learn(
            self.analysis, self.action, self.parameters, sources, self.folder, progress
        )
        result.save(self.folder)
        return lambda _, job: self._record_result(job, result.summary)

    def _with_reviews(self, job_input: JobInput, progress: Progress) -> Input:
        source, sample_id = (
            self.sources[job_input.name],
            job_input.file.sample_id if job_input.file else 0,
        )
        with prefix_errors(source.name):
            checksum = checksum_of(self.analysis, source, progress)
        with self.database.read() as session:
            reviews = read_reviews(session, self.analysis.kind, [sample_id], checksum)
        return replace(source, reviews=reviews.get((sample_id, checksum), ()))

    def _record_result(self, job: Job, summary: Summary) -> None:
        refusals = summary.refusals()
        job.state, job.finished_at = "failed" if refusals else "done", utc_now()
        job.summary, job.results_folder = summary.model_dump(mode="json"), self.folder.name
        job.version, job.made_model = summary.version, self.analysis.model_file in summary.outputs
        job.model_sha256 = summary.model.sha256 if summary.models else None
        if job.sample_id:
            arithmetic = [job_input.arithmetic for job_input in self.inputs if job_input.arithmetic]
            provenance = self.analysis.provenance(summary, arithmetic)
            job.provenance, job.series = provenance.model_dump(), provenance.series_key
        if refusals:
            more = f" {len(refusals) - 1} more were refused." if len(refusals) > 1 else ""
            job.error = refusals[0] + more
