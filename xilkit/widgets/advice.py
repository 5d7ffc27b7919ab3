"""The line at the top of the Lab, which says what to do next. It names only controls that are in view."""

from xilkit.lab.workbench import Workbench


def prompt(bench: Workbench) -> str:
    noun, plan, runs, stroke = bench.task.noun, bench.plan, bench.results.runs, bench.stroke
    masks, is_background = bench.painted.masked("wrong"), "Swap" in plan.terms
    click = "In the large picture, click what it should ignore."
    if bench.task.kind.is_text:
        click = f"In the text, click a sentence that it should {'ignore' if bench.ink == 'wrong' else 'look at'}."
    elif bench.task.columns:
        click = "Under Explain, click a column that it should ignore."
    elif bench.ink == "right":
        click = "In the large picture, brush over what it should look at."
    elif bench.tool == "around":
        click = "In the large picture, click the object, so that all around it is ignored."

    if bench.audits and bench.ink == "wrong":
        click = f"Judge the Suspects, or {'paint' if bench.task.kind.has_pixels else 'click'} what it should ignore."

    if bench.preparing:
        return f"The starting model is still in training. {click}"
    if bench.training:
        return "The model is learning from your feedback."
    if bench.has_been_trained and bench.new_suspects:
        return f"The model has moved on to something new: {bench.new_suspects[0].name}. Judge that under Suspects."
    if bench.has_been_trained:
        more = "column" if bench.task.columns else noun
        return f"Read the result under Compare. Then choose another method under Revise, or mark more {more}s."
    if plan.lacks and (runs or bench.painted):
        return plan.lacks
    if plan.lacks:
        if bench.answers is not None and bench.answers.before < 90:
            return f"This model gets many {noun}s wrong, like those in red under Now. {click}"
        return f"Is this model right for the right reasons? {click}"
    if is_background and len(masks) < 10:
        return f"Mark the background in about ten {noun}s, of all classes. You have {len(masks)}. Then press Train."
    if plan.spreads and plan.spread_masks != plan.masks:
        return f"Mark two or three {noun}s, so that the Lab can guess masks for the others. Then press Train."
    if stroke and not (stroke.is_relied_on or is_background or bench.on_show.guessed):
        return "The starting model may not use what you marked here. Press Undo and try another place, or Train anyway."
    return "Press Train, to teach the model with your feedback."


def budget(bench: Workbench, most: int | None) -> str:
    if most is None:
        return ""
    used = len({*bench.painted.masked("wrong"), *bench.painted.masked("right")})
    return f" ({used} of {most} masks{': too many' if used > most else ''})"
