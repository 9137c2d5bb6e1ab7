import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from small_models import small_gfrrn, small_grl

import reflectremove as rr
from reflectremove import cli


def pytest_configure():
    # The Hub's client cannot open a connection with a timeout of over 24 days, which some hosts
    # set to mean "none". Subprocesses read the variable.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 600)
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(constants.HF_HUB_ETAG_TIMEOUT)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def data():
    """The research images, which cannot be distributed. See docs/data.md."""
    if not (folder := os.environ.get("REFLECTREMOVE_DATA")):
        pytest.skip("REFLECTREMOVE_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def shipped():
    return rr.gfrrn(pretrained=True)


@pytest.fixture(scope="session")
def denoiser():
    return rr.from_pretrained("grl_tiny_denoise")


@pytest.fixture(scope="session")
def saved_gfrrn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gfrrn")
    small_gfrrn().save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def saved_grl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grl")
    small_grl().save_pretrained(folder)
    return folder


@pytest.fixture
def command(monkeypatch, capsys):
    """Run the command in this process."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["reflectremove", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return subprocess.CompletedProcess(arguments, stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def serve():
    """Serve a request handler on loopback, and yield its URL."""

    @contextmanager
    def serving(handler):
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            server.server_close()

    return serving
