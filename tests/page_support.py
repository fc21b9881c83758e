"""Driving the labelling page in Chromium, as a rater would."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=90_000)  # a model may have to start on a busy machine
_QUIET = "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"


@contextmanager
def chromium():
    found = os.environ.get("CORRBM_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if found is None:
        pytest.skip("Chromium is not on the PATH, and CORRBM_CHROMIUM does not name it.")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=_QUIET)


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(*arguments, **options):
    """A Python module's process and the address that it prints. It ends by a kill."""
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    ) as own:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:(\d+)/\S*token=\S+", said)):
                line = own.stdout.readline()
                assert line, said
                said += line
            while not listens(int(address[1])):  # JupyterLab prints its address before it listens
                assert own.poll() is None, said
                time.sleep(0.1)
            yield own, address[0]
        finally:
            own.kill()


def shown_row(page):
    expect(page.locator(".corrbm .about")).to_contain_text("Row")
    return int(re.match(r"Row (\d+)", page.locator(".corrbm .about").inner_text())[1])


def answer(page, *keys):
    """Press these keys, or type these words, and wait until the decision is shown as done. Gives its row."""
    row = shown_row(page)
    for key in keys:
        (page.keyboard.press if key[0].isupper() else page.keyboard.type)(key)
    expect(page.locator(".corrbm .notice")).to_contain_text(re.compile(rf"(Saved|Skipped) row {row}\b"))
    return row


def undo(page, row):
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".corrbm .notice")).to_have_text(f"Undid row {row}.")
    assert shown_row(page) == row
