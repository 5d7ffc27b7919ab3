"""Classifiers from Hugging Face, for images and for text. They need `transformers`, and some `timm` as well.

Each becomes an nn.Sequential of features and one linear layer. So training can keep each example's frozen features,
and `Refit` finds the layer that it needs.
"""

import copy
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import nn

from xilkit._engine.class_order import names_of
from xilkit._util.files import PathLike
from xilkit._util.randomness import seeded
from xilkit.models.encoders import Encoder, TextEncoder
from xilkit.models.pretrained import check_colour
from xilkit.task import Task


def from_hub(
    name: PathLike, task: Task, seed: int = 0, *, frozen: bool = True, sentences: int | None = 1
) -> nn.Sequential:
    """A pretrained network with a new last layer for this task's classes. Train it next.

    name:      such as "facebook/dinov2-small", "timm/resnet18.a1_in1k" or "distilbert/distilbert-base-uncased"; or a
               folder from `save_pretrained`. Only weights in safetensors are read, and no code is run.
    frozen:    whether training leaves all but the last layer alone
    sentences: of text, how many are read together; see `from_transformers`. One at a time is the quickest to explain.

    Images are normalised as the network expects, and resized if it needs that. Of text, the last layer gets the mean of
    the tokens' vectors.
    """
    layers: dict[str, nn.Module]
    with _loading(name) as transformers, seeded(seed, "weights"):
        if task.kind.is_text:
            network = transformers.AutoModel.from_pretrained(name, use_safetensors=True)
            if getattr(network.config, "is_encoder_decoder", False):
                network = network.get_encoder()
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            layers = {"encoder": TextEncoder(network, tokenizer, sentences, mean_of_tokens=True)}
        else:
            network = transformers.AutoModelForImageClassification.from_pretrained(name, use_safetensors=True)
            layers = _for_images(network, transformers.AutoImageProcessor.from_pretrained(name), task)
    body = nn.Sequential(OrderedDict(layers)).float().requires_grad_(False).eval()
    with torch.no_grad():  # features of unit spread, without which the new layer learns far more slowly
        features = body(task.train.at_most(32).x[:])
    standardise = nn.BatchNorm1d(features.shape[1], eps=1e-8).requires_grad_(False)
    standardise.running_mean = features.mean(dim=0)
    standardise.running_var = features.var(dim=0, correction=0).mean().clamp(min=1e-8).repeat(features.shape[1])
    with seeded(seed, "head"):
        output = nn.Linear(features.shape[1], len(task.classes))
    body.encoder.requires_grad_(not frozen)
    return nn.Sequential(OrderedDict(body.named_children(), standardise=standardise, output=output)).eval()


def from_transformers(
    classifier: nn.Module, tokenizer: Any, *, frozen: bool = True, sentences: int | None = None
) -> nn.Sequential:
    """A copy of your sequence classifier, as a model of xilkit's documents. Its classes are matched by name.

    frozen:    whether training leaves all but the last linear layer alone
    sentences: how many are read together; by default as many as fit the model's length

    A text that fits gets the classifier's own logits. A longer one is cut between sentences, and gets the mean of its
    parts' logits, weighted by their tokens. Only a single sentence that is too long loses its end.
    """
    network = copy.deepcopy(classifier).float().eval()
    trial = tokenizer(["A trial."], return_tensors="pt").to(next(network.parameters()).device)
    with torch.no_grad():
        expected = getattr(network(**trial), "logits", torch.empty(0))
        output = _cut_off_last_layer(network) if expected.ndim == 2 else None
        if output is None or not torch.allclose(output(network(**trial).logits), expected, atol=1e-4):
            raise ValueError(
                f"This {type(classifier).__name__} does not end in one linear layer that gives a logit for each class. "
                "Load it with AutoModelForSequenceClassification, or give its name to xk.models.from_hub."
            )
    encoder = TextEncoder(network.requires_grad_(not frozen), tokenizer, sentences, mean_of_tokens=False)
    model: Any = nn.Sequential(OrderedDict(encoder=encoder, output=output.requires_grad_(True)))
    model.class_names = tuple(names_of(classifier))
    return model.eval()


def _cut_off_last_layer(network: nn.Module) -> nn.Linear | None:
    """The network's `logits` are then the features that this layer got."""
    layers = [(name, layer) for name, layer in network.named_modules() if isinstance(layer, nn.Linear)]
    if not layers or layers[-1][1].out_features != getattr(network.config, "num_labels", None):
        return None
    network.set_submodule(layers[-1][0], nn.Identity())
    return layers[-1][1]


def _colours_as(processor: Any) -> nn.Conv2d:
    """What the processor does to a pixel, found by showing it black, red, green and blue. Some even swap channels."""
    flat = [Image.new("RGB", (64, 64), colour) for colour in ("#000", "#f00", "#0f0", "#00f")]
    seen = processor(images=flat, return_tensors="pt")["pixel_values"]
    seen = seen[:, :, seen.shape[2] // 2, seen.shape[3] // 2].float()
    layer = nn.Conv2d(3, 3, 1)
    layer.load_state_dict({"weight": (seen[1:] - seen[0]).T[:, :, None, None], "bias": seen[0]})
    return layer


def _for_images(network: Any, processor: Any, task: Task) -> dict[str, nn.Module]:
    check_colour(task)
    is_distilled = any(name.endswith(("head_dist", "distillation_classifier")) for name, _ in network.named_modules())
    for _ in range(2 if is_distilled else 1):  # such a DeiT has two heads
        _cut_off_last_layer(network)
    layers: dict[str, nn.Module] = {"normalise": _colours_as(processor)}
    encoder = Encoder(network).eval()
    # A transformer would drop the pixels beyond its last whole patch, and some take only the size that they know.
    first = next((layer for layer in network.modules() if isinstance(layer, nn.Conv2d)), None)
    patch = first.stride if first is not None and first.stride == first.kernel_size else (1, 1)
    size = tuple(max(1, round(side / step)) * step for side, step in zip(task.shape[1:], patch, strict=True))
    try:
        with torch.no_grad():
            encoder(torch.zeros(1, 3, *size))
    except (ValueError, AssertionError, RuntimeError):
        about = getattr(processor, "data_config", None)
        config = getattr(network.config, "vision_config", network.config)
        known = about["input_size"][1:] if about else config.image_size  # timm's networks have the first
        size = (known, known) if isinstance(known, int) else tuple(known)
    if size != task.shape[1:]:
        layers["resize"] = nn.Upsample(size, mode="bilinear")
    return layers | {"encoder": encoder}


@contextmanager
def _loading(name: PathLike) -> Iterator[Any]:
    try:
        import transformers
    except ImportError:
        raise ValueError("This needs Hugging Face's libraries: pip install transformers timm") from None
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # it would report that the head is new, which is what we want
    try:
        yield transformers
    except (OSError, ImportError) as error:
        cause = " ".join(str(error).split())[:300]
        if Path(name).is_dir():
            raise ValueError(f"{name} needs safetensors, and its processor or tokenizer too ({cause}).") from error
        raise ConnectionError(
            f"Could not load {name} ({cause}). Check its name and the network. By hand: `hf download {name} "
            "--local-dir FOLDER` on any machine, and pass that folder."
        ) from error
    finally:
        transformers.logging.set_verbosity(verbosity)
