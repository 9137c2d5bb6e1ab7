"""The demo, as a person uses it, in headless Chromium."""

import base64
import io
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait
from small_models import photo, small_gfrrn, small_grl
from werkzeug.serving import make_server

import reflectremove as rr
from reflectremove.cli.web import server
from reflectremove.zoo import table

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "window.jpg"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1280,860"
)
DROP = """
const transfer = new DataTransfer();
for (const [name, text] of arguments[0])
  transfer.items.add(new File([Uint8Array.from(atob(text), (c) => c.charCodeAt(0))], name));
const event = new DragEvent("drop", { dataTransfer: transfer, bubbles: true, cancelable: true });
document.getElementById("drop").dispatchEvent(event);
"""


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder

    def __getitem__(self, name):
        return self.browser.find_element("id", name)

    def until(self, condition):
        return WebDriverWait(self.browser, 90, 0.05).until(lambda _: condition())

    def open(self, url):
        self.browser.get(url)
        self.until(lambda: Select(self["task"]).options)

    def drop(self, **files):
        encoded = [(name, base64.b64encode(data).decode()) for name, data in files.items()]
        self.browser.execute_script(DROP, encoded)

    def choose(self, label):
        Select(self["task"]).select_by_visible_text(label)

    def ready(self):
        self.until(self["download"].is_enabled)

    def download(self, name):
        self.ready()
        self["download"].click()
        self.until((path := self.folder / name).exists)
        self.until(lambda: not list(self.folder.glob("*.crdownload")))
        content = path.read_bytes()
        path.unlink()
        return content


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options, folder = webdriver.ChromeOptions(), tmp_path_factory.mktemp("downloads")
    options.binary_location = program
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS.split() + ["--no-sandbox"] * as_root:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(folder)})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield Page(browser, folder)


@pytest.fixture
def demo(chromium, shipped, monkeypatch, tmp_path):
    """The page over small networks, whose calls are counted and can be held up."""
    models = {
        "gfrrn_tiny": small_gfrrn(gate=True, gate_threshold=0.5),
        "grl_tiny_denoise": small_grl(),
    }
    models["gfrrn_tiny"].gate.bias.fill_(30)
    demo, load = SimpleNamespace(page=chromium, calls=[], pause=0, **models), server.load_named
    for model in models.values():
        model.register_forward_pre_hook(lambda *_: demo.calls.append(time.sleep(demo.pause)))
    monkeypatch.setattr(server, "load_named", lambda name: models.get(name) or load(name))
    monkeypatch.setattr(table, "RELEASE_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    demo.server = make_server("127.0.0.1", 0, server.create_app("cpu"), threaded=True)
    threading.Thread(target=demo.server.serve_forever, daemon=True).start()
    chromium.open(f"http://127.0.0.1:{demo.server.server_port}")
    yield demo
    chromium.browser.get("about:blank")
    demo.server.shutdown()
    demo.server.server_close()


def file(seed=0, size=(240, 320), format="PNG"):
    Image.fromarray(photo(*size, seed=seed)).save(out := io.BytesIO(), format)
    return out.getvalue()


def pixels(content):
    return np.asarray(Image.open(io.BytesIO(content)), int)


def test_the_command_serves_the_shipped_model_and_leaves_nothing(chromium, shipped, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    arguments = [sys.executable, "-m", "reflectremove", "demo"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    # An ignored signal, as under nohup, is inherited; one with a handler starts at its default.
    inherited = signal.signal(signal.SIGHUP, signal.default_int_handler)
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, env=environment)
    signal.signal(signal.SIGHUP, inherited)
    with process:
        try:
            url = process.stdout.readline().split()[-1]
            sockets = psutil.Process(process.pid).net_connections()
            assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
            chromium.open(url)
            chromium["files"].send_keys(str(EXAMPLE))
            downloaded = chromium.download("window.restored.jpg")
            for width in (390, 1280):
                size = {
                    "width": width,
                    "height": 860,
                    "deviceScaleFactor": 1,
                    "mobile": width < 500,
                }
                chromium.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
                chromium.browser.save_screenshot(tmp_path / f"demo{width}.png")
                assert chromium.browser.execute_script("return document.body.scrollWidth") <= width
        finally:
            process.send_signal(signal.SIGHUP)  # the terminal closes
    assert np.abs(pixels(downloaded) - np.asarray(rr.restore(shipped, EXAMPLE))).mean() < 3
    assert chromium["frame"].text.split() == ["Before", "After"]
    assert [path for path in scratch.rglob("*") if path.is_file()] == []
    chromium["download"].click()
    chromium.until(lambda: "has stopped" in chromium["status"].text)


def test_strength_runs_no_network_and_is_downloaded_at_once(demo):
    page = demo.page
    page.drop(**{"a.png": file()})
    whole, source = pixels(page.download("a.restored.png")), page["after"].get_attribute("src")
    page["strength"].send_keys(Keys.PAGE_DOWN * 5)
    half = pixels(page.download("a.restored.png"))
    assert np.abs(half - (whole + pixels(file())) / 2).max() <= 0.5 < np.abs(half - whole).mean()
    assert len(demo.calls) == 1 and page["after"].get_attribute("src") == source
    assert page["after"].is_displayed() and page["after"].value_of_css_property("opacity") == "0.5"


def test_download_waits_for_the_shown_result_and_a_superseded_run_is_ignored(demo):
    page = demo.page
    page.drop(**{"a.png": file()})
    page.ready()
    demo.pause = 1.5
    page.choose("Remove noise")
    assert not page["download"].is_enabled()
    page.until(lambda: "Working" in page["status"].text)
    demo.pause = 0
    page.drop(**{"a.png": file(1)})
    page.ready()
    time.sleep(2)
    expected = rr.restore(demo.grl_tiny_denoise, file(1))
    np.testing.assert_array_equal(pixels(page.download("a.restored.png")), pixels(expected))


def test_five_photos_make_one_download_and_bad_files_are_named(demo):
    page, names = demo.page, [f"{seed}é.png" for seed in range(5)]
    bad = {"<b>notes.txt": b"hello", "cut.jpg": file(format="JPEG")[:-900]}
    page.drop(**bad, **{name: file(seed) for seed, name in enumerate(names)})
    with zipfile.ZipFile(io.BytesIO(page.download("restored.zip"))) as archive:
        assert archive.namelist() == [name.replace(".", ".restored.") for name in names]
    page.drop(**bad)
    page.until(lambda: "cut.jpg: the file is truncated" in page["photos"].text)
    assert "<b>notes.txt: not a JPEG" in page["photos"].text
    assert not page["download"].is_enabled() and not page["viewer"].is_displayed()


def test_a_slow_run_shows_progress_and_can_be_cancelled(demo):
    page, demo.pause = demo.page, 0.2
    page.choose("Remove noise")
    page.drop(**{"a.png": file(size=(1000, 1000))})
    page.until(lambda: page["progress"].get_property("position") > 0)
    page["cancel"].click()
    time.sleep(2)
    calls = len(demo.calls)
    time.sleep(1)
    assert len(demo.calls) == calls < 40
    assert page["status"].text == "Cancelled." and not page["download"].is_enabled()


def test_no_reflection_found_then_clean_anyway_then_brush(demo):
    page, before = demo.page, pixels(file())
    demo.gfrrn_tiny.gate.bias.fill_(-30)
    page.drop(**{"a.png": file()})
    assert page.download("a.restored.png") == file()
    assert page["photos"].text == "a.png: no reflection found"
    page["force"].click()
    assert (pixels(page.download("a.restored.png")) != before).mean() > 0.5
    page["brush"].click()
    stroke = ActionChains(page.browser).move_to_element_with_offset(page["mask"], -100, 0)
    stroke.click_and_hold().move_by_offset(60, 0).release().perform()
    changed = (pixels(page.download("a.restored.png")) != before).any(2)
    assert changed[115:125, 70:110].any() and not changed[:, 150:].any() and not changed[:90].any()


def test_a_result_that_is_gone_is_made_again(demo, monkeypatch):
    monkeypatch.setattr(server, "_MOST_RESULTS", 1)
    page = demo.page
    page.drop(**{"a.png": file()})
    page.ready()
    form = {"task": "gfrrn_tiny", "photo": (io.BytesIO(file(1)), "b.png")}
    assert b'"id"' in demo.server.app.test_client().post("/results", data=form).data
    page["download"].click()
    page.until(lambda: "no longer holds" in page["status"].text)
    page["retry"].click()
    assert pixels(page.download("a.restored.png")).shape == (240, 320, 3)


@pytest.mark.parametrize("fault", ["refused", "cut", "hanging"])
def test_a_download_is_announced_and_its_failure_is_survived(demo, serve, monkeypatch, fault):
    page, asked, over = demo.page, [], threading.Event()

    class Release(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(403 if fault == "refused" else 200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            self.wfile.write(b"PK")
            over.wait(20 * (fault == "hanging"))

    assert not any("_" in option.text for option in Select(page["task"]).options)
    with serve(Release) as url:
        monkeypatch.setattr(table, "RELEASE_URL", url)
        page.choose("Enlarge a sharp picture 2 times")
        page.drop(**{"a.png": file()})
        page.until(lambda: "first downloads" in page["status"].text)
        assert not asked
        page["retry"].click()
        page.until(lambda: asked)
        if fault == "hanging":
            page.until(lambda: "Downloading" in page["status"].text)
            page["cancel"].click()
        else:
            page.until(lambda: "cannot fetch" in page["status"].text)
        assert not page["download"].is_enabled()
        page.choose("Remove reflections")
        assert page.download("a.restored.png") != file()
        over.set()


def test_other_sites_are_refused():
    client = server.create_app("cpu").test_client()
    assert client.get("/tasks").status_code == 200
    assert client.get("/tasks", headers={"Host": "elsewhere.invalid"}).status_code == 400
    assert (
        client.post("/download", headers={"Origin": "http://elsewhere.invalid"}).status_code == 403
    )
