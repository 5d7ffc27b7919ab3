"""What the columns of a comparison are called, and what they mean. The Lab keeps each first sentence in view."""

COLUMNS = {
    "other_background": (
        "on the other background",
        "The accuracy after each object has been moved onto a real background of another class. Each class counts "
        "equally. The test is not in the two papers.",
    ),
    "own_background": (
        "on a like background",
        "The accuracy with each object moved onto another background of its own class. If this is low too, the "
        "model is upset by the cutting and pasting itself.",
    ),
    "test_accuracy": ("test accuracy", "The share of the test examples that it gets right. No model trains on those."),
    "val_accuracy": ("validation accuracy", "The share of the validation examples that it gets right."),
    "worst_group_accuracy": (
        "worst group",
        "Each class is split into two groups: the examples whose shortcut points to that class, and the others. "
        "This is the lowest accuracy in any group.",
    ),
    "worst_class_accuracy": ("worst class", "The lowest accuracy in any class."),
    "reliance": (
        "reliance",
        "The points of accuracy lost when what is marked is swapped for another class's. It is copied onto "
        "each example, once from its own class and once from another. If the accuracy falls from 80% to 58%, the "
        "reliance is 22 points. A model that ignores what is marked scores near 0. The test is not in the two papers.",
    ),
    "flip_rate": (
        "flip rate",
        "How often changing only the shortcut changes the answer. A model that ignores the shortcut "
        "scores 0. The test is not in the two papers.",
    ),
    "accuracy_p": ("accuracy, P", "The accuracy on the benign images with a sticker, and all malignant ones."),
    "accuracy_np": ("accuracy, NP", "The accuracy on the benign images with no sticker, and all malignant ones."),
    "auc_np": (
        "AUC, NP",
        "How often the model rates a malignant lesion above a benign one that has no sticker. Guessing gives 50.",
    ),
    "recall": ("recall", "The accuracy on the second class alone. For skin lesions, that is the malignant class."),
    "recall_pasted": (
        "right when pasted",
        "The accuracy after each example has been given a patch or a background from another class.",
    ),
    "recall_covered": (
        "right when covered",
        "The accuracy with a patch from the example's own class. If this is low too, the patch hides the object.",
    ),
    "recall_lost": ("recall lost", "The points of recall that pasting costs. It is near 0 if the patch is ignored."),
}
# Each of these is followed by an explainer's name.
OF_MAPS = {
    "wr_": "The wrong-reason score is the share of the shortcut that a map marks as important. Lower is better. Each "
    "explainer (a method that makes maps, such as the gradient, GradCAM or LIME) gets a score of its own.",
    "chance_": "A map can hit the shortcut by luck. This is the wr of a random place, drawn as a line on each bar.",
    "mass_": "The share of a map's absolute values that lies on the shortcut. Unlike wr, it counts negative ones.",
    "left_out_": "How many maps have nothing above 0. They mark nothing as important, so wr leaves them out.",
}
OF_SENTENCES = {
    "precision_": "The share of its top three sentences that people marked too (in validation texts, if need be).",
    "shortcut_": "The share of the documents in which the planted sentence is among the model's top three.",
    "comprehensiveness_": "How far the answer's probability falls without the top three sentences. Higher is better.",
    "sufficiency_": "How far the answer's probability falls with only the top three sentences. Lower is better.",
}
COLLAPSED = "The model gives nearly every example the same class. It reacts to nothing, so some scores are left out."


def describe(column: str) -> tuple[str, str]:
    """Its heading, and what it means."""
    for start, meaning in (OF_SENTENCES | OF_MAPS).items():
        if column.startswith(start):
            return column.replace("_", ", ", 1), meaning
    if column not in COLUMNS:  # of one of several shortcuts, such as "reliance: stripe"
        score, _, shortcut = column.partition(": ")
        return f"{COLUMNS[score][0]}: {shortcut}", COLUMNS[score][1]
    return COLUMNS[column]


def flatters_a_collapse(column: str) -> bool:
    return column.startswith(("flip_rate", "reliance", "recall", "other_background", "shortcut_", *OF_MAPS))
