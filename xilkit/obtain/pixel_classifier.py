"""Tell from a pixel and its surroundings whether a teacher would paint it. `spread` uses this."""

import torch
import torch.nn.functional as F
from torch import Tensor

from xilkit._engine.optimiser import Optimiser
from xilkit._util.arrays import edge_of

HIDDEN, STEPS, BATCH, LEARNING_RATE = 32, 200, 512, 0.02


def features(x: Tensor, sided: bool) -> Tensor:
    """(N, C, h, w) -> (N, h, w, F): colour, local colour, roughness, the picture's own colours, and the place.

    Unless it is `sided`, the place is the distance from the centre, so that one corner stands for all four.
    """
    count, _, height, width = x.shape
    brightness = x.mean(dim=1, keepdim=True)
    colour = torch.cat([brightness, 3 * (x - brightness) / (brightness + 0.1)], dim=1)  # a shadow keeps its hue
    near, far = _blurred(colour, 3), _blurred(colour, 7)
    roughness = 5 * _blurred((colour - near).abs().mean(dim=1, keepdim=True), 3)
    from_border = colour - edge_of(colour).median(dim=2).values[:, :, None, None]
    rows, columns = torch.meshgrid(torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij")
    place = torch.stack([rows, columns]).expand(count, -1, -1, -1)
    from_centre = torch.cat([place.abs(), 3 * place], dim=1) if sided else place.abs()
    return torch.cat([colour, near, far, roughness, from_border, from_centre], dim=1).permute(0, 2, 3, 1)


def _blurred(x: Tensor, side: int) -> Tensor:
    """The mean over a square around each pixel. Two products of matrices are ten times as fast as pooling."""
    down, across = (
        F.normalize((torch.arange(size)[:, None] - torch.arange(size)).abs().le(side // 2).to(x), p=1)
        for size in x.shape[2:]
    )
    return down @ x @ across.T


class PixelClassifiers:
    """Several networks with one hidden layer, side by side, so that cross-validation costs little more than one."""

    def __init__(self, count: int, inputs: int, random: torch.Generator) -> None:
        self.random = random
        self.hidden = torch.randn(count, inputs, HIDDEN, generator=random) / inputs**0.5
        self.output = torch.randn(count, HIDDEN, 1, generator=random) / HIDDEN**0.5
        self.hidden_bias, self.output_bias = torch.zeros(count, 1, HIDDEN), torch.zeros(count, 1, 1)

    def logits(self, pixels: Tensor, which: slice = slice(None)) -> Tensor:
        """pixels (networks, P, F) -> (networks, P)"""
        hidden = torch.baddbmm(self.hidden_bias[which], pixels, self.hidden[which]).relu()
        return torch.baddbmm(self.output_bias[which], hidden, self.output[which])[..., 0]

    def probabilities(self, number: int, described: Tensor) -> Tensor:
        """One network's, for features (N, h, w, F) -> (N, 1, h, w)."""
        logits = self.logits(described.flatten(0, 2)[None], slice(number, number + 1))
        return logits.sigmoid().view(len(described), 1, *described.shape[1:3])

    def fit(self, described: Tensor, masks: Tensor, learns_from: Tensor) -> None:
        """described (N, h, w, F), masks (N, 1, h, w) from 0 to 1, and learns_from bool (networks, N)."""
        pixels, targets = described.flatten(1, 2), masks.flatten(1)
        self.output_bias += targets.mean().logit(eps=1e-3)  # or a small patch would take most of the steps to show
        weights = [self.hidden, self.hidden_bias, self.output, self.output_bias]
        optimizer = Optimiser([weight.requires_grad_() for weight in weights])
        for step in range(STEPS):
            images = torch.multinomial(learns_from.float(), BATCH, replacement=True, generator=self.random)
            places = torch.randint(pixels.shape[1], images.shape, generator=self.random)
            with torch.enable_grad():
                logits = self.logits(pixels[images, places])
                F.binary_cross_entropy_with_logits(logits, targets[images, places]).backward()
            optimizer.step(LEARNING_RATE * min(1, 2 * (1 - step / STEPS)))
            optimizer.zero_grad()
        for weight in weights:
            weight.requires_grad_(False)
