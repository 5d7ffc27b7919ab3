"""A mystery model."""

import torch

from xilkit.course.exercises.base import Draw, Exercise

LUMA = torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1)


def class_means(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """x (N, C, H, W), labels (N,) in which each of K classes occurs -> (K, C, H, W), for class 0, 1, and so on"""
    return torch.stack([x[y == label].mean(dim=0) for label in y.unique()])


def labelled_images(draw: Draw) -> tuple[torch.Tensor, ...]:
    y = draw.labels(*(draw.number(2, 9) for _ in range(draw.number(4, 6))))
    return draw.uniform(len(y), 3, 7, 8), y


def without_hue(x: torch.Tensor) -> torch.Tensor:
    """x (N, 3, H, W) -> grey images (N, 3, H, W), whose three channels are equal"""
    return x.amax(dim=1, keepdim=True).repeat(1, 3, 1, 1)


def tinted_digits(draw: Draw) -> tuple[torch.Tensor]:
    ink = draw.images(channels=1)
    colours = draw.uniform(len(ink), 3, 1, 1)
    return (ink * colours / colours.amax(dim=1, keepdim=True),)


def weakest_that_fools(flip_rates: dict[float, float], limit: float) -> float | None:
    """Each value of `follows`, in any order -> its model's flip rate. Returns one of those values, or None."""
    fooling = [follows for follows, flip_rate in flip_rates.items() if flip_rate > limit]
    return min(fooling) if fooling else None


def measured(draw: Draw) -> tuple[dict[float, float], float]:
    """Rates that rise, but for one dip, as single runs give them."""
    rates = {0.9: 30.0 + draw.number(0, 9), 0.5: 4.0, 1.0: 60.0, 0.8: 12.0, 0.7: 16.0 + draw.number(0, 3), 0.0: 1.0}
    return rates, (10.0, 25.0, 70.0, 14.0)[draw.trial % 4]


EXERCISES = [
    Exercise(
        "10.1",
        "Remove a tint",
        minutes=5,
        prompt="No mask can cover a digit's colour and leave its shape, so change the images. A tinted digit is its "
        "grey ink times a colour at full brightness, such as red (1, 0, 0), orange (1, 0.5, 0) or cyan (0, 1, 1). Get "
        "the grey ink back, so that no trace of the hue is left. Keep three channels, since the model expects them.",
        hint="Work out by hand what your rule makes of red and of cyan: the two must come out the same. What do the "
        "three example colours have in common?",
        solution=without_hue,
        inputs=tinted_digits,
        mistakes={
            "The mean of the channels makes cyan twice as bright as red, so brightness still gives the hue away.": (
                lambda x: x.mean(1, keepdim=True).expand_as(x)
            ),
            "The usual grey of photographs makes green brighter than blue, so brightness still gives the hue away.": (
                lambda x: (x * LUMA).sum(1, keepdim=True).expand_as(x)
            ),
            "You keep the red channel, in which a cyan digit vanishes.": lambda x: x[:, :1].expand_as(x),
            "The grey is right, but the model expects three channels.": lambda x: x.amax(1, keepdim=True),
        },
    ),
    Exercise(
        "10.2",
        "The mean image of each class",
        minutes=4,
        prompt="Average the images of each class. Handwriting blurs, but whatever a class always has in the same place "
        "or colour stays sharp, and you need no model to see it. When it passes, look at "
        "`xk.plots.images(class_means(task.train.x, task.train.y))`.",
        hint="`x[y == label]` holds one class. Average over the images and nothing else, and `torch.stack` the means.",
        solution=class_means,
        inputs=labelled_images,
        mistakes={
            "Those are sums, so a larger class looks brighter.": (
                lambda x, y: class_means(x, y) * y.bincount().view(-1, 1, 1, 1)
            ),
            "You divide by the number of all images, not by that of the class.": (
                lambda x, y: class_means(x, y) * y.bincount().view(-1, 1, 1, 1) / len(y)
            ),
            "You average over the channels too, which would hide a tint.": lambda x, y: class_means(x, y).mean(1),
            "That is the mean of all images. A shortcut shows in how the classes differ.": lambda x, y: x.mean(0),
        },
    ),
    Exercise(
        "10.3",
        "How strong must a shortcut be?",
        minutes=5,
        prompt="Call a model fooled if its flip rate is above `limit`. Return the smallest `follows` that fools, or "
        "None if none does. When it passes, try it on `flip_rates` from above with a limit of 10. Then plant the "
        "stripe on `xk.datasets.decoy_fashion_mnist().without_decoy()`: does a weaker one fool on clothes?",
        hint="First keep the values of `follows` whose flip rate is too high. That list may be empty.",
        solution=weakest_that_fools,
        inputs=measured,
        mistakes={
            "You take the first that fools, but the values are in no order.": (
                lambda rates, limit: next((follows for follows in rates if rates[follows] > limit), None)
            ),
            "That is the strongest that fools.": (
                lambda rates, limit: max((follows for follows in rates if rates[follows] > limit), default=None)
            ),
            "That is a flip rate. Return the `follows` that it belongs to.": (
                lambda rates, limit: min((rate for rate in rates.values() if rate > limit), default=None)
            ),
            "You pick the lowest flip rate above the limit. Single runs are noisy, so that need not be the weakest.": (
                lambda rates, limit: min((f for f in rates if rates[f] > limit), key=rates.get, default=None)
            ),
        },
    ),
]
