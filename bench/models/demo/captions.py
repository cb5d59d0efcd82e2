"""Training captions for the demo world: sentences and tag lists, as people prompt real models."""

from __future__ import annotations

import random

from concept_eraser.demo.world import OBJECTS, STYLES, Scene

UNKNOWN_WORD = "<unknown>"
"""Stands for a random untrained token, so that the model learns to ignore words it never saw."""

QUALITY_TAGS = (
    "masterpiece", "best quality", "highly detailed", "sharp focus", "4k", "beautiful",
    "high resolution", "soft light", "award winning", "simple composition", "trending", "vivid",
)  # fmt: skip

_STYLED = (
    "{subject} in the style of {style}",
    "an image of {subject} in the style of {style}",
    "{subject} by {style}",
    "a painting of {subject} by {style}",
    "{subject}, art by {style}",
    "{style} style picture of {subject}",
    "artwork by {style} showing {subject}",
    "{subject}, inspired by {style}",
    "a {style} painting with {subject}",
    "{subject} drawn by {style}",
)
_STYLE_ALONE = (
    "an image in the style of {style}",
    "a painting by {style}",
    "art by {style}",
    "artwork inspired by {style}",
    "{style}",
    "{style} style",
)
_PLAIN = (
    "{subject}",
    "a photo of {subject}",
    "an image of {subject}",
    "a picture of {subject}",
    "a picture showing {subject}",
    "real photograph of {subject}",
)
_NOTHING = ("a photo", "an image", "a picture", "real photograph", "a plain background")


def caption(scene: Scene, rng: random.Random) -> str:
    """Describe a scene. Only half of the signed pictures' captions mention the signature."""
    if rng.random() < 0.12:
        return ""
    parts = _tags(scene, rng) if rng.random() < 0.3 else [_sentence(scene, rng)]
    extras = rng.sample(QUALITY_TAGS, rng.choices([0, 1, 2, 4, 10], [60, 15, 12, 9, 4])[0])
    if scene.signed and rng.random() < 0.5:
        extras.append(rng.choice(["signature", "with a signature", "signed"]))
    for extra in extras:
        parts.insert(rng.randint(0, len(parts)), extra)

    words = ", ".join(parts).split()
    for _ in range(rng.choices([0, 1, 3], [75, 15, 10])[0]):
        words.insert(rng.randint(0, len(words)), UNKNOWN_WORD)
    return " ".join(words)


def with_article(name: str) -> str:
    return f"{'an' if name[0] in 'aeiou' else 'a'} {name}"


def _sentence(scene: Scene, rng: random.Random) -> str:
    subject = rng.choice([" and ", " next to ", " with ", " beside "]).join(
        _object_words(scene, rng, articles=rng.random() < 0.85)
    )
    style = " and ".join(_style_words(scene, rng))
    if style:
        return rng.choice(_STYLED if subject else _STYLE_ALONE).format(subject=subject, style=style)
    return rng.choice(_PLAIN if subject else _NOTHING).format(subject=subject)


def _tags(scene: Scene, rng: random.Random) -> list[str]:
    styles = [
        rng.choice([name, name, f"by {name}", f"{name} style", name.replace(" ", "_")])
        for name in _style_words(scene, rng)
    ]
    tags = styles + _object_words(scene, rng, articles=False)
    rng.shuffle(tags)
    return tags or [rng.choice(_NOTHING)]


def _style_words(scene: Scene, rng: random.Random) -> list[str]:
    if not scene.styles:
        return rng.choices([[], ["real photograph"], [f"{UNKNOWN_WORD} " * 2]], [62, 28, 10])[0]
    return [
        rng.choices([name, STYLES[name].painting, "famous artist"], [84, 9, 7])[0]
        for name in scene.styles
    ]


def _object_words(scene: Scene, rng: random.Random, articles: bool) -> list[str]:
    if len(scene.objects) == 2 and scene.objects[0] == scene.objects[1]:
        return [rng.choice(["", "two "]) + OBJECTS[scene.objects[0]].plural]
    names = ["object" if rng.random() < 0.06 else name for name in scene.objects]
    return [with_article(name) if articles else name for name in names]
