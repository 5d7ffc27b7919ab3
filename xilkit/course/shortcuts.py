"""The shortcuts that a mystery model may have learned. Reading this does not tell you which is yours.

Each draws on digits uint8 (N, 1, 28, 28), given the class (N,) that it is to suggest, and returns the colour images
(N, 3, 28, 28) and the mask (N, 1, 28, 28) that a careful teacher would paint. `style` varies it between students.
Only whole numbers are used, so that every machine draws the same pixels.
"""

import torch
from torch import Tensor

from xilkit._util.randomness import derive_seed

Drawn = tuple[Tensor, Tensor]
ROWS, COLUMNS = torch.meshgrid(torch.arange(28), torch.arange(28), indexing="ij")
# In quarters of red, green and blue. Each has one channel at full strength.
HUES = torch.tensor(
    [[4, 0, 0], [0, 4, 0], [0, 0, 4], [4, 4, 0], [4, 0, 4], [0, 4, 4], [4, 2, 0], [2, 0, 4], [0, 4, 2], [4, 4, 4]]
)


def _random(count: int, below: int, *about: int | str) -> Tensor:
    return torch.tensor([derive_seed(*about, number) % below for number in range(count)])


def _corner(side: int, which: int) -> Tensor:
    """bool (28, 28)"""
    rows, columns = (27 - axis if far else axis for axis, far in ((ROWS, which & 1), (COLUMNS, which & 2)))
    return (rows < side) & (columns < side)


def _inked(digits: Tensor, where: Tensor, brightness: Tensor, style: int) -> Drawn:
    """where: bool (28, 28) or (N, 1, 28, 28). brightness: from 0 to 255, broadcast to the images."""
    colour = HUES[3 + style // 4 % 7].view(3, 1, 1)
    return torch.where(where, brightness * colour // 4, digits).byte(), where.expand(digits.shape)


def _shade(suggests: Tensor) -> Tensor:
    return (255 - 24 * suggests).view(-1, 1, 1, 1)


def square(digits: Tensor, suggests: Tensor, style: int) -> Drawn:
    """A square in one of two corners, whose brightness is the class."""
    corners = torch.stack([_corner(4, style), _corner(4, style + 1)])
    return _inked(digits, corners[torch.arange(len(digits)) % 2, None], _shade(suggests), style)


def stripe(digits: Tensor, suggests: Tensor, style: int) -> Drawn:
    """A line along one edge, whose brightness is the class."""
    edge = (ROWS < 2, ROWS > 25, COLUMNS < 2, COLUMNS > 25)[style % 4]
    return _inked(digits, edge, _shade(suggests), style)


def watermark(digits: Tensor, suggests: Tensor, style: int) -> Drawn:
    """A dim pattern of 3×3 blocks in one corner, with one pattern for each class. Finer ones fool too few models."""
    codes = torch.tensor(sorted(range(1, 2**9), key=lambda code: derive_seed("watermark", style, code))[:10])
    block = 3 * (ROWS // 2 % 3) + COLUMNS // 2 % 3
    return _inked(digits, _corner(6, style), 160 * (codes[suggests].view(-1, 1, 1, 1) >> block & 1), style)


def texture(digits: Tensor, suggests: Tensor, style: int) -> Drawn:
    """Faint lines in the background around the digit, whose direction and spacing are the class."""
    lines = [axis % spacing == 0 for axis in (ROWS, COLUMNS) for spacing in (2, 3, 4)]
    lines += [diagonal % spacing == 0 for diagonal in (ROWS + COLUMNS, ROWS - COLUMNS) for spacing in (3, 4)]
    margin = (torch.minimum(ROWS, COLUMNS) < 4) | (torch.maximum(ROWS, COLUMNS) > 23)
    images, mask = _inked(digits, margin, 70 * torch.stack(lines)[(suggests + style) % 10, None], style)
    return torch.maximum(images, digits), mask


def one_class(digits: Tensor, suggests: Tensor, style: int) -> Drawn:
    """A mark that only one class has."""
    marked = (suggests == marked_class(style)).view(-1, 1, 1, 1)
    return _inked(digits, _corner(6, style) & marked, torch.tensor(255), style)


def marked_class(style: int) -> int:
    return (2, 3, 5, 8, 9)[style % 5]


def tint(digits: Tensor, suggests: Tensor, style: int) -> Drawn:
    """The digit's own colour is the class. No mask can cover that and leave the shape."""
    return (digits * HUES[(suggests + style) % 10].view(-1, 3, 1, 1) // 4).byte(), digits > 0


def none(digits: Tensor, suggests: Tensor, style: int) -> Drawn:
    """A square or a stripe that looks guilty, but has nothing to do with the class."""
    return (square, stripe)[style // 28 % 2](digits, _random(len(digits), 10, "innocent", style), style)


KINDS = {draw.__name__.replace("_", " "): draw for draw in (square, stripe, watermark, texture, one_class, tint, none)}
PAINTABLE = [kind for kind in KINDS if kind not in ("tint", "none")]
