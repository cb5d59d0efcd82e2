"""What takes the place of a withheld picture."""

from __future__ import annotations

from PIL import Image, ImageDraw

_LABEL, _SIDE = "Withheld by\nhouse rules", 96
_PAPER, _INK = (48, 48, 48), (235, 235, 235)


def placeholder(width: int, height: int) -> Image.Image:
    """The label is drawn small and enlarged, since older Pillows' own font has one size."""
    label = Image.new("RGB", (_SIDE, _SIDE), _PAPER)
    pen = ImageDraw.Draw(label)
    _, _, right, bottom = pen.multiline_textbbox((0, 0), _LABEL)
    pen.multiline_text(((_SIDE - right) // 2, (_SIDE - bottom) // 2), _LABEL, _INK)
    side, page = min(width, height), Image.new("RGB", (width, height), _PAPER)
    page.paste(label.resize((side, side)), ((width - side) // 2, (height - side) // 2))
    return page
