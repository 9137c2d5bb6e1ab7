"""The demo's server, which answers this computer alone."""

import io
import json
import logging
import secrets
import socket
import threading
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ..._utils.devices import pick_device
from ...errors import WeightsError, needs_extra
from ...inference.masks import read_mask
from ...inference.pipeline import Options, restore_picture
from ...models.wrapped import usage_of
from ...pictures.reading import decode
from ...pictures.writing import check_writable
from ...zoo.loading import load_named
from .results import Result
from .tasks import LABELS, listing, pending_download

with needs_extra("demo"):
    from flask import Flask, Response, abort, request
    from werkzeug.serving import make_server

_HOST, _PORT = "127.0.0.1", 7860
_MOST_RESULTS, _LARGEST_UPLOAD, _HEARTBEAT_SECONDS = 400, 2**31, 0.2


class _Cancelled(Exception):
    pass


def create_app(device: str = "auto") -> Flask:
    app, target, results = Flask(__name__), pick_device(device), dict[str, Result]()
    app.config.update(TRUSTED_HOSTS=[_HOST, "localhost"], MAX_CONTENT_LENGTH=_LARGEST_UPLOAD)
    load = lru_cache(maxsize=3)(lambda name: load_named(name).to(target))

    @app.before_request
    def refuse_other_sites() -> None:
        if request.headers.get("Origin", request.host_url[:-1]) != request.host_url[:-1]:
            abort(403)

    @app.after_request
    def keep_private(response: Response) -> Response:
        response.headers["Cache-Control"] = "no-store"  # or the browser would keep photos on disk
        response.headers["Content-Security-Policy"] = (
            "default-src 'self'; img-src 'self' blob: data:"
        )
        return response

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/tasks")
    def tasks() -> Any:
        return listing()

    @app.post("/results")
    def run() -> Any:
        """Stream lines of JSON: progress, then the result or an error. Hanging up cancels."""
        form, upload, mask = request.form, request.files["photo"], request.files.get("mask")
        if (task := form["task"]) not in LABELS:
            abort(404)
        if (download := pending_download(task)) and not form.get("agreed"):
            return {"download": download}
        name, file, force = upload.filename or "photo", upload.read(), bool(form.get("force"))
        painted, cancelled = mask.read() if mask else None, threading.Event()
        state: dict[str, Any] = {"stage": "Downloading" if download else "Loading"}

        def advance(share: float) -> None:
            if cancelled.is_set():
                raise _Cancelled
            state.update(stage="Working", share=share)

        def work() -> None:
            try:
                given, model = decode(file), load(task)
                check_writable(given, usage_of(model).scale, "the result", given.format or "PNG")
                advance(0)
                options = Options(
                    mask=read_mask(painted) if painted else None, force=force, progress=advance
                )
                restored = restore_picture([model], [given], options)
                results[key := secrets.token_urlsafe()] = result = Result(
                    name, file, given, restored
                )
                for old in list(results)[:-_MOST_RESULTS]:
                    results.pop(old, None)
                state.update(id=key, changed=result.changed)
            except (_Cancelled, ValueError, OSError, RuntimeError, MemoryError) as error:
                state.update(
                    error=str(error) or "out of memory", of_task=isinstance(error, WeightsError)
                )

        def lines() -> Iterator[str]:
            (worker := threading.Thread(target=work, daemon=True)).start()
            try:
                while worker.is_alive():
                    yield json.dumps(state.copy()) + "\n"
                    worker.join(_HEARTBEAT_SECONDS)
                yield json.dumps(state) + "\n"
            finally:
                cancelled.set()

        return Response(lines(), mimetype="application/x-ndjson")

    @app.get("/results/<key>/<any(before, after):side>")
    def preview(key: str, side: str) -> Response:
        return Response((results.get(key) or abort(410)).previews[side], mimetype="image/jpeg")

    @app.delete("/results/<key>")
    def forget(key: str) -> str:
        results.pop(key, None)
        return ""

    @app.post("/download")
    def download() -> Response:
        """One photo, or a zip of several."""
        chosen = [results.get(key) or abort(410) for key in request.form.getlist("id")] or abort(
            400
        )
        strength, files, notes = request.form.get("strength", 1.0, float), dict[str, bytes](), []
        if not 0 <= strength <= 1:
            abort(400)
        for number, result in enumerate(chosen, 1):
            name = f"{number}-{result.name}" if result.name in files else result.name
            files[name], lost = result.encoded(strength)
            notes += [f"{name} lacks the photo's {'; '.join(lost)}."] * bool(lost)
        content = io.BytesIO(files[name] if len(files) == 1 else b"")
        if len(files) > 1:
            with zipfile.ZipFile(content, "w") as archive:
                for name, file in files.items():
                    archive.writestr(name, file)
            name = "restored.zip"
        response = Response(content.getvalue(), mimetype="application/octet-stream")
        response.headers["X-About"] = json.dumps({"name": name, "notes": notes[:20]})
        return response

    return app


def serve(port: int | None = None, device: str = "auto") -> None:
    """Serve the page on loopback until interrupted."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    app = create_app(device)
    try:
        listener = socket.create_server((_HOST, port or _PORT))
    except OSError:
        if port:
            raise
        listener = socket.create_server((_HOST, 0))
    with listener:
        print(f"Running on http://{_HOST}:{listener.getsockname()[1]}", flush=True)
        make_server(_HOST, 0, app, threaded=True, fd=listener.fileno()).serve_forever()
