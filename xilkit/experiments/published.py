"""The figures of Friedrich et al., "A Typology for Exploring the Mitigation of Shortcut Behavior".

They are for paper_cnn on the full data, as means of 5 seeds, with seconds on a Tesla T4 (tables 2, 6 and 8).
"""

from typing import Any

from xilkit.experiments.plans import QUALITIES

COLUMNS = ("train_accuracy", "test_accuracy", "wr_gradient", "wr_GradCAM", "wr_LIME", "seconds")
MAIN = {
    "mnist": {
        "No decoy": (99.8, 98.8),
        "Vanilla": (99.9, 78.9, 23.1, 38.7, 59.8, 96),
        "RRR": (99.9, 98.8, 0.0, 13.3, 32.1, 492),
        "RRR-G": (99.7, 97.4, 11.9, 1.5, 33.3, 291),
        "RBR": (100.0, 99.1, 2.0, 15.2, 37.7, 1009),
        "CDEP": (99.3, 97.1, 15.0, 27.8, 37.9, 451),
        "HINT": (97.6, 96.6, 11.9, 46.8, 53.8, 286),
        "CE": (99.9, 98.9, 7.3, 14.7, 36.9, 178),
    },
    "fashion_mnist": {
        "No decoy": (98.7, 89.1),
        "Vanilla": (99.5, 58.3, 25.0, 34.8, 57.6, 95),
        "RRR": (98.7, 89.4, 0.0, 24.2, 27.4, 489),
        "RRR-G": (90.2, 78.6, 2.1, 4.6, 38.1, 284),
        "RBR": (96.6, 87.6, 6.0, 16.0, 34.9, 1205),
        "CDEP": (89.8, 76.7, 15.9, 39.1, 40.2, 445),
        "HINT": (99.0, 58.2, 29.4, 27.8, 51.4, 341),
        "CE": (99.1, 87.7, 8.1, 24.4, 31.1, 179),
    },
}
ISIC_COLUMNS = ("accuracy_p", "accuracy_np", "wr_gradient", "wr_GradCAM")
# VGG16 on 22,292 images (tables 2 and 7).
ISIC = {
    "Vanilla": (93.0, 88.4, 33.2, 35.2),
    "RRR": (94.2, 88.1, 16.6, 27.4),
    "RRR-G": (92.3, 88.4, 11.9, 0.9),
    "RBR": (94.5, 80.3, 17.2, 28.5),
    "CDEP": (92.3, 87.9, 25.5, 5.4),
    "HINT": (92.8, 87.7, 31.1, 22.0),
    "CE": (92.6, 87.5, 32.7, 36.6),
}
# The change in test accuracy against Vanilla, in the order of QUALITIES.
GAIN = {
    "mnist": {
        "RRR": (19.9, 19.6, 3.3, 1.0),
        "RRR-G": (18.5, 9.5, -4.2, 1.8),
        "RBR": (20.2, 17.2, -22.1, 1.5),
        "CDEP": (18.2, 17.9, 17.8, 3.5),
        "HINT": (17.7, 17.7, 4.1, -0.4),
        "CE": (20.0, 6.7, 0.3, 0.2),
    },
    "fashion_mnist": {
        "RRR": (31.1, 24.2, 1.4, 1.3),
        "RRR-G": (20.3, 12.4, 7.9, 0.5),
        "RBR": (29.3, 16.0, -37.3, 1.4),
        "CDEP": (18.4, 16.8, 12.2, 6.0),
        "HINT": (-0.1, 21.0, -3.2, -2.3),
        "CE": (29.4, 3.4, -1.2, -0.4),
    },
}


def figures(experiment: str, dataset: str, method: str, value: Any) -> dict[str, float]:
    """What the paper gives for one row of a table, by metric."""
    method = method.removesuffix(" (sigmoid)")
    if experiment == "main":
        return dict(zip(COLUMNS, MAIN[dataset].get(method, ()), strict=False))
    if experiment == "isic":
        return dict(zip(ISIC_COLUMNS, ISIC.get(method, ()), strict=False))
    if experiment == "robustness":
        gains = dict(zip(QUALITIES, GAIN[dataset].get(method, ()), strict=False))
        return {"gain": gains[value]} if value in gains else {}
    return {}
