"""Uploads: in one request, or resumable by tus 1.0."""

from base64 import b64decode

from flask import Response, abort, request, url_for
from pydantic import BaseModel, Field

from server.api import schemas
from server.api.schemas import ById, Reply, reply
from server.auth import access, audit
from server.context import lab, reader
from server.studies import file_removal, uploads
from workers.jobs.overnight import reconciliation
from workers.store.contents import contents
from workers.store.tables import File, Presence, Sample

api = schemas.blueprint("files")


class FileRecord(schemas.Record):
    name: str
    size: int
    complete: bool
    problem: str | None = Field(None, description="Why the file failed validation on arrival.")
    presence: Presence = Field(
        description="The file's state in its watched folder. An upload is always present."
    )


class Files(BaseModel):
    files: list[FileRecord]


class ByName(BaseModel):
    id: int
    name: str


class UploadQuery(BaseModel):
    replace: bool = Field(False, description="Replace a file of the same name even if it is valid.")


class MissingFiles(schemas.Request):
    still_count: bool = Field(description="True keeps them as archived. False removes them.")


@api.after_request
def _add_tus_headers(response: Response) -> Response:
    response.headers["Tus-Resumable"] = "1.0.0"
    if request.method == "OPTIONS":
        response.headers.update({"Tus-Version": "1.0.0", "Tus-Extension": "creation,termination"})
    return response


@api.get("/samples/<int:id>/files", responses={200: Files})
def list_files(path: ById) -> Reply:
    """List a sample's files. An MRXS slide and its folder are listed as one file."""
    files = [
        _record(item.file).model_copy(update={"size": item.size, "complete": item.complete})
        for item in contents(reader(), access.get(Sample, path.id).id)
    ]
    return reply(Files.model_validate({"files": files}))


@api.put("/samples/<int:id>/files/<path:name>", responses={201: FileRecord})
def upload_whole(path: ByName, query: UploadQuery) -> Reply:
    """Upload a file in one request. The body is the file."""
    sample, request.max_content_length = access.get(Sample, path.id), uploads.MAX_BYTES
    if "Transfer-Encoding" in request.headers:
        abort(411, "The file's size is not stated. Send it with a Content-Length header.")
    file = uploads.reserve(lab(), sample.id, path.name, request.content_length or 0, query.replace)
    if _receive(file, 0) < file.size:
        abort(400, "The upload was cut short. Send it again.")
    return reply(_record(reader().get_one(File, file.id)), 201)


@api.post("/samples/<int:id>/files", responses={201: None})
def begin_upload(path: ById) -> Reply:
    """Begin a tus upload. Send Upload-Length, and Upload-Metadata with a filename.

    A damaged file of the same name is replaced. To replace a valid one, add `replace` = `true`.
    """
    sample = access.get(Sample, path.id)
    pairs = (pair.split() for pair in request.headers.get("Upload-Metadata", "").split(","))
    metadata = dict(pair for pair in pairs if len(pair) == 2)
    try:
        name, replace = b64decode(metadata["filename"]).decode(), metadata.get("replace", "")
        is_replacing = b64decode(replace) == b"true"
    except (KeyError, ValueError):
        abort(400, "Upload-Metadata needs a filename, as UTF-8 in base64.")
    file = uploads.reserve(lab(), sample.id, name, _size_header("Upload-Length"), is_replacing)
    uploads.receive(lab(), file)  # an empty file is already complete
    return "", 201, {"Location": url_for("files.upload_state", id=file.id)}


@api.get("/files/<int:id>", responses={200: FileRecord})
def upload_state(path: ById) -> Reply:
    """Get a file's state. The Upload-Offset header gives the number of bytes received."""
    file = access.get(File, path.id)
    received = uploads.receive(lab(), file)
    record = _record(file).model_dump() | {"complete": received == file.size}
    return record, {"Upload-Offset": str(received), "Upload-Length": str(file.size)}


@api.patch("/files/<int:id>", responses={204: None, 409: schemas.Problem})
def continue_upload(path: ById) -> Reply:
    """Append application/offset+octet-stream to a tus upload, at Upload-Offset."""
    file, offset = access.get(File, path.id), _size_header("Upload-Offset")
    if request.mimetype != "application/offset+octet-stream":
        abort(415, "Send the bytes as application/offset+octet-stream.")
    if offset + (request.content_length or 0) > file.size:
        abort(413, f"The upload was declared as {file.size} bytes, and this goes past that.")
    request.max_content_length = uploads.MAX_BYTES
    return "", 204, {"Upload-Offset": str(_receive(file, offset))}


@api.delete("/files/<int:id>", responses={204: None, 409: schemas.Problem})
def remove_file(path: ById) -> Reply:
    """Remove a file that no result depends on."""
    file_removal.remove_file(lab(), access.get(File, path.id))
    return "", 204


@api.post("/samples/<int:id>/missing-files", responses={204: None})
def settle_missing(path: ById, body: MissingFiles) -> Reply:
    """Say whether the analysed files that have left a sample's watched folder still count."""
    sample = access.get(Sample, path.id)
    with lab().database.write() as session:
        reconciliation.resolve_missing(session, sample.id, body.still_count)
        audit.record(
            session, f"{'kept' if body.still_count else 'dropped'} missing files of", sample
        )
    return "", 204


def _record(file: File) -> FileRecord:
    return FileRecord.model_validate(file)


def _receive(file: File, offset: int) -> int:
    reader().close()  # an upload can last for hours, and must not hold a connection
    return uploads.receive(lab(), file, offset, request.stream)


def _size_header(header: str) -> int:
    value = request.headers.get(header, -1, int)
    if value < 0:
        abort(400, f"The {header} header is missing. Give it as a number of bytes.")
    return value
