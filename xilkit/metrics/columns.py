"""What the columns of a comparison are called, and what they mean."""

HEADINGS = {
    "test_accuracy": "test accuracy",
    "val_accuracy": "validation accuracy",
    "worst_group_accuracy": "worst group",
    "flip_rate": "flip rate",
    "accuracy_p": "accuracy, P",
    "accuracy_np": "accuracy, NP",
    "auc_np": "AUC, NP",
    "recall": "recall",
    "recall_lost": "recall lost",
}
LEGEND = {
    "worst_group_accuracy": "Worst group: the lowest accuracy in any class, with the shortcut pointing to it or not.",
    "flip_rate": "Flip rate: predictions that change when only the decoy is redrawn.",
    "accuracy_p": "P and NP: the benign images with and with no sticker, each with all malignant ones.",
    "auc_np": "AUC: how often a malignant lesion scores above a benign one without a sticker.",
    "recall": "Recall: the share of the second class, such as malignant, that is recognised.",
    "recall_lost": "Recall lost: in points, when one class's shortcut is pasted onto images of another.",
}
WR_LEGEND = (
    " Chance: the wr of a mask in a random place. Mass: absolute attribution inside the mask. "
    "Blank: maps with nothing positive, left out of wr."
)
# Each is followed by an explainer's name.
OF_SENTENCES = {
    "precision_": "Precision: top three sentences that people marked (validation texts, if test texts have none).",
    "shortcut_": "Shortcut: documents with the planted sentence among their top three.",
    "comprehensiveness_": "Comprehensiveness: the fall in probability without the top three; higher is more faithful.",
    "sufficiency_": "Sufficiency: the fall with only those; lower is more faithful.",
}


def describe(column: str) -> tuple[str, str]:
    """Its heading, and a sentence about it or nothing."""
    for start, meaning in OF_SENTENCES.items():
        if column.startswith(start):
            return column.replace("_", ", ", 1), meaning
    return HEADINGS[column], LEGEND.get(column, "")
