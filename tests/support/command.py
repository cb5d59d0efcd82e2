"""Runs the concept-eraser command in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from concept_eraser.cli import main

from .pipelines import shared_tokenizer

POOL = ("--pool", "Bo Marsh, Cy Verlo, Dara Quill, Emil Tarn, egg, box")
QUICK = (*POOL, "--method", "gloce", "--steps", "2", "--pictures", "1", "--size", "64")
"""For tests of plumbing, where the eraser need not be good."""


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def data(self):
        return json.loads(self.out)


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    built_once = patch("concept_eraser.demo.pipeline.clip_tokenizer", shared_tokenizer)
    with built_once, redirect_stdout(out), redirect_stderr(err):
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
    return Ran(code, out.getvalue(), err.getvalue())
