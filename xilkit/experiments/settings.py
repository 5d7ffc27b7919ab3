"""A run is a record of settings. Equal records share one stored result, whichever experiment asks."""

import hashlib
import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

from xilkit import datasets, models, obtain
from xilkit.experiments import authors
from xilkit.kinds import PHOTOGRAPHS, SMALL_IMAGES, Kind
from xilkit.obtain import Feedback
from xilkit.revise import CE, Loss, Strategy, Transplant
from xilkit.revise.catalogue import published
from xilkit.revise.strategy import with_strength
from xilkit.select import random
from xilkit.task import Task
from xilkit.training.presets import Preset, as_preset

# Raise this with any change to the code that changes results, so that stored ones are not used again.
REVISION = 1
DATASETS = {"mnist": datasets.decoy_mnist, "fashion_mnist": datasets.decoy_fashion_mnist}
STRATEGIES: dict[str, type[Strategy]] = {each.name: each for each in published()} | {Transplant.name: Transplant}
NAMED = ("preset", "dataset", "method", "seed", "quality", "masks", "late")  # as they stand in a record
STRATEGY_OPTIONS = ("relu", "sigmoid", "fill", "copies", "vary")
BASELINES = ("No decoy", "Vanilla")
ISIC = "isic"
# Left out of a record while they are not in use, so that results stay valid when such a setting is added.
OPTIONAL = ("class_weights", "momentum", "muon", "decay_share")


@dataclass(frozen=True)
class Settings:
    """preset:   "lesson" (bundled data, lesson_cnn) or "paper" (all 60,000 images, paper_cnn on 0–255)
    method:   a strategy's name, "Vanilla" or "No decoy"
    options:  the strategy's arguments
    masks:    how many images have feedback, drawn at random; None for all
    length:   epochs with "paper", steps with "lesson"; None for the preset's own
    own:      a user's strategy. Its `options` are only its fingerprint, and any λ.
    late:     first train that long without feedback
    images:   for ISIC, the fingerprint of the set in `folder`. Its presets use resnet18 and VGG16.
    """

    preset: str
    dataset: str
    method: str
    seed: int
    options: dict[str, Any] = field(default_factory=dict)
    length: int | None = None
    quality: str = "correct"
    masks: int | None = None
    late: bool = False
    images: str = ""
    folder: str | None = None
    own: Strategy | None = None

    @property
    def kind(self) -> Kind:
        return PHOTOGRAPHS if self.dataset == ISIC else SMALL_IMAGES

    @property
    def follows_the_script(self) -> bool:
        return self.preset == "paper" and self.dataset != ISIC

    @property
    def training(self) -> Preset:
        preset = as_preset(self.preset, self.kind)
        if self.length is None:
            return preset
        return replace(preset, steps=self.length) if preset.steps else replace(preset, epochs=self.length)

    @property
    def before(self) -> "Settings":
        """The run that a late one starts from."""
        return replace(self, method="Vanilla", options={}, quality="correct", masks=None, late=False, own=None)

    @property
    def resumable(self) -> "Settings":
        """Whose checkpoint this run shares. At a constant learning rate, a longer run continues a shorter one."""
        return self if self.training.decay or self.late else replace(self, length=None)

    @property
    def may_be_continued(self) -> bool:
        """Whether its last checkpoint may serve a late run, or a longer one."""
        return not self.late and (self.method == "Vanilla" or not self.training.decay)

    @property
    def record(self) -> dict[str, Any]:
        """All that decides the result, with every default spelled out."""
        strategy = None if self.own else self.strategy()
        details = _details(strategy.tuned_for(self.kind)) if strategy else {}
        if self.follows_the_script or self.own:
            details |= self.options | authors.CONDITIONS.get(self.method, {})
        usual, training = vars(Preset()), vars(self.training) | {"published": self.preset == "paper"}
        training = {name: value for name, value in training.items() if name not in OPTIONAL or value != usual[name]}
        record = {name: getattr(self, name) for name in NAMED} | ({"images": self.images} if self.images else {})
        return record | {"strategy": details, "training": training, "recipe": REVISION}

    @cached_property
    def key(self) -> str:
        return key_of(self.record)

    def task(self) -> Any:
        if self.dataset == ISIC:
            return lesions(self.folder, self.preset == "paper")
        task = _decoys(self.dataset, self.preset == "paper", self.seed)
        return task.without_decoy() if self.method == "No decoy" else task

    def model(self, task: Task) -> Any:
        if self.dataset == ISIC:
            return (models.vgg16 if self.preset == "paper" else models.resnet18)(task, self.seed)
        if self.preset == "paper":
            return authors.network(task, self.method, self.seed)
        return models.lesson_cnn(task, self.seed)

    def strategy(self) -> Strategy | None:
        options = dict(self.options)
        if self.own:
            return with_strength(self.own, options["strength"]) if "strength" in options else self.own
        if "strength" in options:  # a sweep's λ takes the place of the automatic one
            options.pop("balance", None)
        return None if self.method in BASELINES else STRATEGIES[self.method](**options)

    def feedback(self, task: Any) -> Feedback:
        if self.method in BASELINES:
            return Feedback(task)
        others = set(range(len(task.train))) - set(task.with_stickers) if self.dataset == ISIC else ()
        indices = None if self.masks is None else random(None, task, self.masks, others, self.seed)
        task = authors.as_taught(task, self.method) if self.follows_the_script else task
        return obtain.oracle(task, indices, quality=self.quality)


def key_of(record: dict[str, Any]) -> str:
    """The name of a run's files."""
    digest = hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()[:16]
    method = re.sub(r"[^\w-]", "_", record["method"])[:60]
    return f"{record['preset']}-{record['dataset']}-{method}-{record['seed']}-{digest}"


def _details(strategy: Strategy) -> dict[str, Any]:
    details = {name: getattr(strategy, name) for name in STRATEGY_OPTIONS if hasattr(strategy, name)}
    details |= {"value": strategy.value} if isinstance(strategy, CE) else {}
    details |= strategy.explainer.options if isinstance(strategy, Loss) else {}
    if strategy.has_penalty:
        automatic = {"balance": strategy.balance or strategy.default_balance}
        details |= {"clip": strategy.clip} | (
            automatic if strategy.strength is None else {"strength": strategy.strength}
        )
    return details


@lru_cache(maxsize=1)
def lesions(folder: str | None, paper: bool) -> Any:
    """One split for all seeds, so that no test image of one is a validation image of another."""
    return datasets.isic(folder, size=(299, 299)) if paper else datasets.isic(folder)


@lru_cache(maxsize=1)
def _decoys(dataset: str, full: bool, seed: int) -> Any:
    # The paper trains on all 60,000 images, and so has none left for validation.
    return DATASETS[dataset](seed, full=full, validation=0 if full else None)
