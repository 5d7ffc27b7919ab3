from .carried import (
    BackgroundTest as BackgroundTest,
    PasteTest as PasteTest,
    Reliance as Reliance,
    background_test as background_test,
    paste_test as paste_test,
    reliance as reliance,
)
from .predictions import (
    accuracy as accuracy,
    auc as auc,
    balanced_accuracy as balanced_accuracy,
    flip_rate as flip_rate,
    predict as predict,
    recall as recall,
    worst_class_accuracy as worst_class_accuracy,
    worst_group_accuracy as worst_group_accuracy,
)
from .sentences import (
    Precision as Precision,
    faithfulness as faithfulness,
    overlap as overlap,
    precision_at_k as precision_at_k,
)
from .verdicts import Verdict as Verdict, verdict as verdict
from .wrong_reason import WrongReason as WrongReason, wr as wr
