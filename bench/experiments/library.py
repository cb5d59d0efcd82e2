"""How quickly a library of 10,000 files is listed, shown and searched in the editor's panel."""

from __future__ import annotations

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from concept_eraser.concepts.lists import Concept
from concept_eraser.files.format import encode, load

from ..harness.server import ROOT, Server


def timed(label: str, work: Callable[[], object]) -> None:
    started = time.monotonic()
    work()
    print(f"| {label} | {time.monotonic() - started:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=10_000)
    count = parser.parse_args().files
    if not (chromium := shutil.which("chromium")):
        parser.error("chromium is not on the PATH")
    (eraser,) = load(ROOT / "models/erasers/demo/ada-lune.demo.safetensors")
    with tempfile.TemporaryDirectory() as base, Server(Path(base)) as server:
        for number in range(count):
            data = encode([replace(eraser, concept=Concept((f"invented {number}!",)))])
            (server.erasers / f"{number}.safetensors").write_bytes(data)
        print("| What | Seconds |\n|---|---|")
        for label in ("The first listing", "A later listing"):
            timed(label, lambda: server.request("/concept_eraser/library"))
        server.request("/settings", {"Comfy.TutorialCompleted": True})
        with sync_playwright() as playwright:
            flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
            page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
            page.goto(server.url, wait_until="networkidle")
            items = page.locator(".ce-item")

            def open_panel() -> None:
                page.locator(".concept-eraser-tab-button").click()
                items.first.wait_for()

            def search() -> None:
                page.locator(".ce-panel").get_by_label("Search").fill(f"invented {count - 1}!")
                expect(items).to_have_count(1)

            timed("Opening the panel", open_panel)
            timed("A search", search)


if __name__ == "__main__":
    main()
