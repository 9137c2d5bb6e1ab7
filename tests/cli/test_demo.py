"""The demo, as a person uses it, in headless Chromium."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

import reflectremove as rr

EXAMPLE = Path(__file__).parents[2] / "examples" / "window.jpg"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1280,760"
)


@pytest.fixture
def browser(tmp_path):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS.split() + ["--no-sandbox"] * as_root:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser
        browser.save_screenshot(tmp_path / "demo.png")


@pytest.fixture
def demo():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    arguments = [sys.executable, "-u", "-m", "reflectremove", "demo", "--port", str(port)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any("Running on" in line for line in server.stdout)
            sockets = psutil.Process(server.pid).net_connections()
            assert {s.laddr for s in sockets if s.status == "LISTEN"} == {("127.0.0.1", port)}
            yield f"http://127.0.0.1:{port}"
        finally:
            server.send_signal(signal.SIGTERM)


def test_upload_compare_and_download(browser, demo, shipped, tmp_path):
    def find(selector):
        return browser.find_elements("css selector", selector)

    wait = WebDriverWait(browser, 90)
    browser.get(demo)
    wait.until(lambda _: find("input[type=file]"))[0].send_keys(str(EXAMPLE))
    wait.until(lambda _: len(find("img[src*='.png']")) >= 2)
    wait.until(lambda _: find("button.secondary:enabled"))[0].click()
    wait.until(lambda _: (tmp_path / "window.restored.jpg").exists())

    downloaded = np.asarray(Image.open(tmp_path / "window.restored.jpg"), int)
    assert np.abs(downloaded - np.asarray(rr.restore(shipped, EXAMPLE))).mean() < 3
    assert browser.execute_script("return window.gradio_config.analytics_enabled") is False
