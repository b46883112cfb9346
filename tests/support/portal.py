"""The web application in this process, with a worker that runs only when it is asked to."""

import re
from functools import cached_property
from io import BytesIO

import pandas as pd

from server.app import create_app
from server.auth import accounts
from tests.support.program import PASSWORD
from workers.catalogue import QUEUES
from workers.jobs.queue.worker import Worker


class Portal:
    def __init__(self, settings):
        self.app = create_app(settings)
        self.lab = self.app.extensions["lab"]
        self.worker = Worker(self.lab.database, settings, QUEUES)
        self.api = self.user("ada")

    def user(self, name, admin=False):
        with self.lab.database.write() as session:
            _, token = accounts.add_token(
                session, accounts.add_user(session, name, PASSWORD, admin), "t"
            )
        client = self.app.test_client()
        client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {token}"
        return client

    @cached_property
    def admin(self):
        return self.user("root", admin=True)

    def allow(self, folder):
        assert self.admin.post("/api/v1/roots", json={"path": str(folder)}).status_code == 201

    def browser(self, name="ada"):
        client = self.app.test_client()
        assert self.fill(client, "/login", name=name, password=PASSWORD).status_code == 302
        return client

    @staticmethod
    def csrf(client, page="/login"):
        return re.search(r'name="csrf-token" content="(.+?)"', client.get(page).text)[1]

    def fill(self, client, page, **fields):
        return client.post(page, data=fields | {"csrf_token": self.csrf(client)})

    def post(self, path, **body):
        answer = self.api.post(f"/api/v1/{path}", json=body)
        assert answer.status_code < 300, answer.json
        return answer.get_json(silent=True)

    def get(self, path):
        return self.api.get(f"/api/v1/{path}")

    def sample(self, *paths, species="human", name="Sample"):
        study = self.post("studies", name=name)
        sample = self.post(f"studies/{study['id']}/samples", name=name, species=species)["id"]
        for path in paths:
            assert self.put(sample, path.name, path.read_bytes()).status_code == 201
        return sample

    def analysed(self, kind, paths, settings, **sample):
        """A finished job on a new sample of the first study."""
        if not self.sql("SELECT id FROM studies"):
            self.post("studies", name="Study")
        about = {"name": "Sample", "species": settings["species"]} | sample
        key = self.post("studies/1/samples", **about)["id"]
        for path in paths:
            self.put(key, path.name, path.read_bytes())
        job = self.post("jobs", sample_id=key, kind=kind, parameters=settings)["id"]
        self.worker.drain()
        return self.job(job)

    def review(self, job, *reviews, index=0):
        named = [{"input_id": job["inputs"][index]["id"]} | review for review in reviews]
        self.post(f"jobs/{job['id']}/reviews", reviews=named)
        return self.job(job["id"])["summary"]

    def marks(self, job, index=0):
        return self.get(f"jobs/{job['id']}/inputs/{job['inputs'][index]['id']}/marks").json["marks"]

    def table(self, job, name):
        return pd.read_csv(BytesIO(self.get(f"jobs/{job['id']}/results/{name}").data))

    def put(self, sample, name, content):
        return self.api.put(f"/api/v1/samples/{sample}/files/{name}", data=content)

    def queue(self, kind, paths, settings):
        sample = self.sample(*paths, species=settings["species"])
        return self.post("jobs", sample_id=sample, kind=kind, parameters=settings)["id"]

    def job(self, job_id):
        return self.get(f"jobs/{job_id}").json

    def sql(self, statement):
        with self.lab.database.write() as session:
            result = session.connection().exec_driver_sql(statement)
            return result.all() if result.returns_rows else None
