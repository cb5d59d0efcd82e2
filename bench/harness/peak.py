"""Measures the memory that some work takes."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil
import torch


def with_peak(work: Callable[[], Any]) -> tuple[Any, int]:
    """The most memory that it added: a CUDA card's if there is one, or else this process's."""
    if torch.cuda.is_available():
        return work(), torch.cuda.max_memory_reserved()
    process = psutil.Process()
    peak = before = process.memory_info().rss
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(work)
        while not job.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    return job.result(), peak - before
