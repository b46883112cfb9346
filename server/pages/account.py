"""Log in and out, create the first administrator, and manage tokens."""

import re

from flask import Blueprint, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from server.auth import accounts, login, throttle
from server.context import lab, reader, user
from workers.core.errors import InputError
from workers.store.tables import Token, User

pages = Blueprint("account", __name__)


@pages.route("/login", methods=["GET", "POST"])
@login.public
def log_in() -> ResponseReturnValue:
    error = None
    if request.method == "POST":
        form = request.form
        if authenticated := throttle.authenticate(form["name"], form["password"]):
            login.log_in(authenticated)
            target = request.args.get("next", "")
            return redirect(target if re.fullmatch(r"(/\w+)+", target) else url_for("study.home"))
        error = "The name or the password is wrong."
    has_no_users = reader().scalar(select(User.id).limit(1)) is None
    return render_template("login.html", error=error, is_new=has_no_users), 401 if error else 200


@pages.post("/logout")
def log_out() -> ResponseReturnValue:
    login.log_out()
    return redirect(url_for(".log_in"))


@pages.route("/setup/<secret>", methods=["GET", "POST"])
@login.public
def set_up(secret: str) -> ResponseReturnValue:
    error, added, form = None, None, request.form
    try:
        with lab().database.write() as writer:
            if not accounts.is_setup_link(writer, secret):
                abort(404, "This link has been used, or the server has printed a newer one.")
            if request.method == "POST":
                if form["password"] != form["again"]:
                    raise InputError("The two passwords differ. Type them again.")
                added = accounts.add_user(writer, form["name"], form["password"], True)
    except InputError as refusal:
        error = str(refusal)
    if added:
        login.log_in(added)
        return redirect(url_for("study.home"))
    page = render_template("setup.html", error=error, shortest=accounts.SHORTEST_PASSWORD)
    return page, 422 if error else 200


@pages.get("/account")
def account() -> str:
    tokens = reader().scalars(select(Token).where(Token.user_id == user().id).order_by(Token.id))
    return render_template("account.html", tokens=tokens.all())
