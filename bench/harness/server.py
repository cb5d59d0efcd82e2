"""A real ComfyUI server on loopback, with the pack installed in a folder of its own."""

from __future__ import annotations

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .graph import Graph, Node

ROOT = Path(__file__).resolve().parents[2]
_PACK = ("__init__.py", "nodes", "js", "concept_eraser", "models", "example_workflows")
_PATIENCE_SECONDS = 1800
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def comfyui_path() -> Path:
    path = Path(os.environ.get("COMFYUI_PATH", ROOT / ".runtime" / "comfyui"))
    if not path.is_dir():
        raise SystemExit("ComfyUI is not set up. Start this through run.py, or set COMFYUI_PATH.")
    return path


class JobError(Exception):
    """A prompt that was refused, failed or was cancelled, with what the user would read."""


class Server:
    def __init__(self, base: Path, *flags: str, files: Sequence[str] = _PACK) -> None:
        """`files` are those of the repository that are installed."""
        self.base, self.flags = base, flags
        self.erasers = base / "models" / "erasers"
        self.log = base / "server.log"
        pack = base / "custom_nodes" / "concept-eraser"
        for name in files:
            (pack / name).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, pack / name)

    def __enter__(self) -> Server:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        command = [
            *(sys.executable, "main.py", "--disable-api-nodes", *self.flags),
            *("--listen", "127.0.0.1", "--port", str(port), "--base-directory", str(self.base)),
            *("--database-url", "sqlite:///:memory:"),
            *([] if torch.cuda.is_available() else ["--cpu"]),
        ]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, cwd=comfyui_path(), stdout=log, stderr=log)
        deadline = time.monotonic() + 300
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                if self.request("/object_info/ConceptEraserFit"):
                    return
                break
            time.sleep(0.2)
        self.stop()
        raise RuntimeError(f"ComfyUI did not start with the pack:\n{self.log.read_text('utf-8')}")

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def request(self, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            self.url + path, data, {"Content-Type": "application/json"}
        )
        with _DIRECT.open(request, timeout=120) as response:
            return json.loads(response.read() or "null")

    def submit(self, graph: Graph, client_id: str = "bench") -> str:
        try:
            reply = self.request("/prompt", {"prompt": graph.nodes, "client_id": client_id})
        except urllib.error.HTTPError as refusal:
            reply = json.loads(refusal.read())
        if reply.get("error") or reply.get("node_errors"):
            errors = [e for node in reply["node_errors"].values() for e in node["errors"]]
            errors = errors or [reply["error"]]
            raise JobError("; ".join(f"{e['message']}: {e['details']}" for e in errors))
        return reply["prompt_id"]

    def wait(self, job: str) -> dict[str, Any]:
        """What each output node showed, by node id."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (history := self.request(f"/history/{job}")):
            if time.monotonic() > deadline:
                raise TimeoutError("ComfyUI did not finish the prompt.")
            time.sleep(0.1)
        for event, details in history[job]["status"]["messages"]:
            if event == "execution_error":
                raise JobError(details["exception_message"].strip())
            if event == "execution_interrupted":
                raise JobError("cancelled")
        return history[job]["outputs"]

    def run(self, graph: Graph) -> dict[str, Any]:
        return self.wait(self.submit(graph))

    def pictures(self, outputs: dict[str, Any], node: Node, count: int | None = None) -> Tensor:
        """What a node previewed or saved, as [N, H, W, 3] in 0..1."""
        pictures = []
        for file in outputs[node.id]["images"][:count]:
            with Image.open(
                self.base / file["type"] / file["subfolder"] / file["filename"]
            ) as image:
                pictures.append(np.array(image.convert("RGB")))
        return torch.from_numpy(np.stack(pictures)) / 255
