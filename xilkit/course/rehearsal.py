"""Try an assignment before a class gets it: is each kind fooling, and can a careful student reach the threshold?"""

from itertools import count

from xilkit._util.files import PathLike
from xilkit.course import assignments
from xilkit.course.mysteries import Mystery, mystery_of
from xilkit.obtain.feedback import Feedback


def careful(case: Mystery) -> tuple[Feedback, str]:
    """A simulated student's masks and strategy: the true masks up to the budget, on each class in turn."""
    train, feedback = case._truth.train, Feedback(case.task)
    if case._kind == "tint":
        return feedback, "Invariance (colour)"
    assert train.shortcut is not None
    marked = train.shortcut[:].flatten(1).any(dim=1)
    by_class = [(marked & (train.y == label)).nonzero()[:, 0].tolist() for label in range(len(case.task.classes))]
    in_turn = [each[place] for place in range(case.budget) for each in by_class if place < len(each)]
    for index in in_turn[: case.budget]:
        feedback.add(index, wrong=train.shortcut[index])
    return feedback, "Transplant"


def rehearse(file: PathLike) -> str:
    """One simulated student for each kind, with true masks and the Lab's default settings."""
    assignment = assignments.read(file)
    lines = [f"Test accuracy of one simulated student for each kind. The threshold is {assignment.threshold:g}%."]
    for kind in assignment.kinds:
        cases = (mystery_of(f"simulated-{number}", "", assignment) for number in count())
        case = next(case for case in cases if case._kind == kind)
        feedback, strategy = careful(case)
        grade, said = case._grade(feedback, kind, strategy, None), ""
        if grade.after < assignment.threshold + 2:
            said = "Too hard: lower the threshold to at least 2 points below this, or leave the kind out."
        elif grade.before >= assignment.threshold and kind != "none":
            said = "Too easy: the model passes with no repair. Raise the threshold or `follows`."
        lines.append(f"{kind:12} {grade.before:5.1f}% before, {grade.after:5.1f}% after.  {said}".rstrip())
    return "\n".join(lines)
