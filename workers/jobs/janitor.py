"""Delete abandoned uploads, expired logins, and the files that stopped workers left behind."""

import shutil
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, select

from workers.settings import Settings
from workers.store.database import Database
from workers.store.disk import Disk, discard
from workers.store.tables import File, Job, Login, LoginAttempt, as_time

LOGIN_LIFETIME = timedelta(days=30)


def tidy(database: Database, settings: Settings, now: float) -> None:
    disk, cutoff = Disk(settings.data), now - settings.upload_days * 86400

    def is_idle(path: Path) -> bool:
        return not path.exists() or path.stat().st_mtime < cutoff

    with database.write() as session:
        unfinished = select(File).where(~File.complete, File.created_at < as_time(cutoff))
        for file in session.scalars(unfinished).all():
            if is_idle(disk.partial(file)):
                session.delete(file)
        expired = LoginAttempt.created_at < as_time(now) - timedelta(days=1)
        session.execute(delete(LoginAttempt).where(expired))
        session.execute(delete(Login).where(Login.created_at < as_time(now) - LOGIN_LIFETIME))
    with database.read() as session:
        file_ids = set(map(str, session.scalars(select(File.id))))
        results_folders = dict(session.execute(select(Job.id, Job.results_folder)).all())
    for path in [*disk.root.glob("uploads/*"), *disk.root.glob("cache/*")]:
        if path.name not in file_ids and is_idle(path):
            discard(path)
    for job_id, current_folder in results_folders.items():
        for folder in disk.results(job_id).glob("*"):
            if folder.name != current_folder and is_idle(folder):
                shutil.rmtree(folder, ignore_errors=True)
