"""Networks for photographs, which start from weights learned on ImageNet.

Each is an nn.Sequential of PyTorch's and torchvision's own layers, so its weights load without xilkit.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from xilkit._readers import hub
from xilkit._util.checks import one_of
from xilkit._util.files import PathLike
from xilkit._util.randomness import seeded
from xilkit.task import Task

RESNET = "timm/resnet18.a1_in1k"
IMAGENET = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])  # each channel's mean and sd
HEAD = 32  # feature maps


def resnet18(
    task: Task, seed: int = 0, *, frozen: str | None = "layer3", weights: PathLike | None = RESNET
) -> nn.Sequential:
    """The default for photographs: a pretrained ResNet-18 up to `layer3`, then one new convolution and a linear layer.

    On skin, the last stage's features are worse than `layer3`'s, so it is left out.

    frozen:  the last layer that training leaves alone, such as "layer2"; None to train them all
    weights: a model on the Hugging Face hub (47 MB, fetched once), a .safetensors file, or None for random ones
    """
    import torchvision

    check_colour(task)
    with seeded(seed, "weights"):
        whole = torchvision.models.resnet18()
    if weights is not None:
        _load(whole, weights)
    early = dict(list(whole.named_children())[:7])
    body = nn.Sequential(OrderedDict(normalise=_standardise(*IMAGENET), **early))
    with torch.no_grad():  # features of unit spread, without which the new layers learn far more slowly
        features = body.eval()(task.train.at_most(32).x[:])
    with seeded(seed, "head"):
        head = _head(features.shape[2], features.shape[3], len(task.classes))
    standardise = _standardise(features.mean(dim=(0, 2, 3)), features.std(dim=(0, 2, 3)).clamp(min=0.1))
    return _frozen(nn.Sequential(OrderedDict(body.named_children(), standardise=standardise, **head)), frozen)


def _head(height: int, width: int, classes: int) -> dict[str, nn.Module]:
    """It pools to 3×3 regions, not to one, so that the middle of a picture can count for more than its edge."""
    rows, columns = min(3, height), min(3, width)
    stride = height // rows, width // columns
    return {
        "conv": nn.Conv2d(256, HEAD, 3, padding=1),
        "relu2": nn.ReLU(),
        "pool": nn.AvgPool2d((height - (rows - 1) * stride[0], width - (columns - 1) * stride[1]), stride),
        "flatten": nn.Flatten(),
        "output": nn.Linear(HEAD * rows * columns, classes),
    }


def vgg16(
    task: Task, seed: int = 0, *, frozen: str | None = None, weights: PathLike | None = "torchvision"
) -> nn.Sequential:
    """The network of Friedrich et al., with nothing frozen. It needs a GPU, or else frozen="classifier.5".

    frozen:  the last layer that training leaves alone, such as "features.23" or "features"
    weights: "torchvision" (550 MB, fetched once), a .safetensors file, or None for random ones
    """
    import torchvision

    check_colour(task)
    if min(task.shape[1:]) < 32:
        raise ValueError("VGG16 needs images of at least 32×32 pixels.")
    with seeded(seed, "weights"):
        whole = torchvision.models.vgg16(init_weights=weights is None)
        output = nn.Linear(4096, len(task.classes))
    if weights == "torchvision":
        whole.load_state_dict(hub.torchvision_tensors(torchvision.models.VGG16_Weights.IMAGENET1K_V1.url))
    elif weights is not None:
        _load(whole, weights)
    whole.classifier[-1] = output
    layers = OrderedDict(normalise=_standardise(*IMAGENET), features=whole.features, avgpool=whole.avgpool)
    return _frozen(nn.Sequential(OrderedDict(layers, flatten=nn.Flatten(), classifier=whole.classifier)), frozen)


def _load(network: nn.Module, weights: PathLike) -> None:
    try:
        network.load_state_dict(hub.tensors(weights))
    except RuntimeError as error:
        raise ValueError(f"{weights} holds the weights of another network: {str(error)[:300]}") from None


def check_colour(task: Task) -> None:
    if task.shape[0] != 3:
        raise ValueError(
            f"A pretrained network reads 3 colour channels, and these images have {task.shape[0]}. "
            "Repeat a grey channel three times, or use xk.models.lesson_cnn."
        )


def _standardise(mean: Tensor, sd: Tensor) -> nn.BatchNorm2d:
    """(x − mean) / sd for each channel, which is what a frozen BatchNorm computes."""
    layer = nn.BatchNorm2d(len(mean), eps=1e-8).requires_grad_(False)
    layer.running_mean, layer.running_var = mean.clone(), sd.square()
    return layer


def _frozen(model: nn.Sequential, last: str | None) -> nn.Sequential:
    if last is not None:
        names = [name for name, _ in model.named_modules() if name and name.count(".") <= 1]
        for name in names[: names.index(one_of("layer", last, names)) + 1]:
            if not last.startswith(f"{name}."):  # a block that holds `last` is only partly frozen
                model.get_submodule(name).requires_grad_(False)
    return model.eval()
