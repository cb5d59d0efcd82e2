"""The demo's judge and assets, on which every claim about erasure rests."""

import random

import numpy as np
import torch

from bench.models.demo.captions import caption
from concept_eraser.demo import judge, weights, world


def test_the_judge_reads_fresh_pictures_of_the_world():
    rng = random.Random(99)
    scenes = [world.random_scene(rng) for _ in range(500)]
    pictures = torch.from_numpy(np.stack([world.render(s, rng) for s in scenes])).movedim(3, 1)
    right = [
        [label in seen for label in judge.LABELS] == judge.labels(scene)
        for scene, seen in zip(scenes, judge.recognise(pictures), strict=True)
    ]
    assert sum(right) >= 495


def test_training_captions_name_what_the_scene_shows():
    rng, scene = random.Random(0), world.Scene(("Ada Lune",), ("kite",))
    captions = [caption(scene, rng) for _ in range(200)]
    assert sum("Lune" in text and "kite" in text for text in captions) > 120
    assert not any("{" in text for text in captions)


def test_the_judge_sees_nothing_in_noise():
    assert not any(judge.recognise(torch.rand(20, 3, world.SIZE, world.SIZE)))


def test_the_assets_are_under_10_mb():
    assert weights.WEIGHTS.stat().st_size + judge.WEIGHTS.stat().st_size < 10_000_000
