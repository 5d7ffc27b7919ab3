"""From files to judges, so that nobody counts twice."""

from collections import defaultdict

from xilkit.study.formats import Ballot, identity


def one_for_each_judge(ballots: list[Ballot]) -> tuple[list[Ballot], list[str]]:
    """The merged ballots, and notes on whatever the instructor should check."""
    ballots = sorted(ballots, key=lambda ballot: ballot.last_time)
    # Copies of one file are one judge, whatever name was typed into them since.
    latest = {ballot.sitting: ballot for ballot in ballots if ballot.sitting}
    numbers = defaultdict[str, set[int]](set)
    for ballot in latest.values():
        if ballot.number:
            numbers[identity(ballot.judge)].add(ballot.number)

    groups = defaultdict[tuple[bool, str, int], list[Ballot]](list)
    for ballot in ballots:
        owner = latest.get(ballot.sitting, ballot)
        name = identity(owner.judge)
        number = owner.number if len(numbers[name]) > 1 else None  # only namesakes are told apart by number
        groups[owner.simulated, name, number or 0].append(ballot)

    judges, notes = [], []
    for (_, name, number), group in sorted(groups.items()):
        files = list(dict.fromkeys(file for ballot in group for file in ballot.files))
        simulated = any(ballot.simulated for ballot in group)
        judge = group[-1].model_copy(update={"votes": {}, "files": files, "simulated": simulated})
        conflicts = sorted({item for ballot in group for item in judge.add(ballot.votes)})
        who = f"{judge.judge} ({', '.join(files)})"
        if len(numbers[name]) > 1:
            judge.judge += f" (judge {number})" if number else " (no number)"
            notes.append(f"{who} is counted apart from others of that name, as their numbers differ.")
        if len({identity(ballot.judge) for ballot in group}) > 1:
            notes.append(f"{who}: these are copies of one vote file under different names. They count once.")
        elif len({ballot.sitting for ballot in group}) > 1:
            notes.append(
                f"{who} began more than once, and counts as one judge. "
                'If these are different people, change "judge" in one file and tally again.'
            )
        if conflicts:
            notes.append(f"{who} gave different answers to {', '.join(conflicts)}. The later answer counts.")
        judges.append(judge)
    return judges, notes + _shared_numbers(judges)


def _shared_numbers(judges: list[Ballot]) -> list[str]:
    """Someone may have begun again on another computer, and typed their name differently."""
    names = defaultdict[int, list[str]](list)
    for judge in judges:
        if judge.number and not judge.simulated:
            names[judge.number].append(judge.judge)
    return [
        f"{' and '.join(group)} share the number {number}, and each counts. "
        'If that is one person, give their files the same "judge".'
        for number, group in sorted(names.items())
        if len(group) > 1
    ]
