"""Pages that belong to no study: the morning table, microscopes, and administration."""

from datetime import timedelta

from flask import Blueprint, render_template, request
from sqlalchemy import select

from server.api.schedules import MorningQuery
from server.auth import access, accounts
from server.context import lab, reader
from server.pages.listing import listing
from server.runtime import health
from workers.catalogue import ANALYSES
from workers.jobs.overnight import morning
from workers.store.tables import Event, Microscope, Root, Schedule, User

pages = Blueprint("lab", __name__)


@pages.get("/morning")
def night() -> str:
    query = MorningQuery.model_validate(request.args.to_dict())
    jobs = query.jobs()
    headings = {
        key: job.summary["headings"][key]
        for job in jobs
        if job.summary
        for key in ANALYSES[job.kind].headline
        if (job.summary["total"] or {}).get(key) is not None
    }
    return render_template(
        "morning.html",
        day=query.last_day,
        one_day=timedelta(1),
        rows=morning.rows(reader(), jobs),
        headings=headings,
        schedules=reader().scalars(access.visible(Schedule).order_by(Schedule.id)).all(),
    )


@pages.get("/microscopes")
def microscopes() -> str:
    profiles = reader().scalars(select(Microscope).order_by(Microscope.name)).all()
    return render_template("microscopes.html", microscopes=profiles)


@pages.get("/status")
def status() -> str:
    access.require_admin()
    return render_template("status.html", status=health.status(lab(), reader()))


@pages.get("/users")
def users() -> str:
    access.require_admin()
    return render_template(
        "users.html",
        users=reader().scalars(select(User).order_by(User.name)).all(),
        roots=reader().scalars(select(Root).order_by(Root.path)).all(),
        shortest=accounts.SHORTEST_PASSWORD,
    )


@pages.get("/audit")
def audit() -> str:
    access.require_admin()
    events = listing(
        select(Event).order_by(Event.id.desc()), Event.user, Event.action, Event.subject
    )
    return render_template("audit.html", events=events)
