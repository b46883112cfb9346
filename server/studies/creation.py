"""Create a study, with its owner as the first member."""

from sqlalchemy.orm import Session

from workers.store.tables import Membership, Study, User


def add_study(session: Session, name: str, owner: User) -> Study:
    study = Study(name=name)
    session.add(study)
    session.flush()
    session.add(Membership(study_id=study.id, user_id=owner.id))
    return study
