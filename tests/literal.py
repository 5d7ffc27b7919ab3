"""Each formula written slowly and literally, for one image x (1, C, H, W), with plain PyTorch and no shared code."""

import torch
import torch.nn.functional as F
from torch import nn


def gradient(model, x, y):
    x = x.clone().requires_grad_()
    log_p = model(x).softmax(dim=1).log()[0]
    return sum(torch.autograd.grad(each, x, retain_graph=True)[0] for each in log_p)


def influence(model, x, y):
    x = x.clone().requires_grad_()
    loss = -model(x).softmax(dim=1).log()[0, y]
    pulls = torch.autograd.grad(loss, list(model.parameters()), create_graph=True)
    return sum(torch.autograd.grad(pull.sum(), x, retain_graph=True)[0] for pull in pulls)


def gradcam(model, x, y):
    convolutions = [number for number, layer in enumerate(model) if isinstance(layer, nn.Conv2d)]
    if convolutions:
        features = model[: convolutions[-1] + 1](x)
        (slopes,) = torch.autograd.grad(model[convolutions[-1] + 1 :](features)[0, y], features)
        cam = sum(slope.mean() * feature for slope, feature in zip(slopes[0], features[0], strict=True))
    else:
        x = x.clone().requires_grad_()
        cam = (torch.autograd.grad(model(x)[0, y], x)[0] * x).sum(dim=1)[0]
    cam = cam.clamp(min=0)
    return cam / (cam.max() + 1e-6)


def shrink(mask, side):
    """A cell is marked if any pixel that overlaps it is."""
    spans = [(28 * cell // side, -(-28 * (cell + 1) // side)) for cell in range(side)]
    return torch.tensor([[bool(mask[0, a:b, c:d].any()) for c, d in spans] for a, b in spans])


def decomposition(model, x, mask, relu="difference"):
    """β and γ, each carried on its own."""
    beta, gamma = x * mask, x * ~mask
    for layer in model:
        if isinstance(layer, nn.Linear | nn.Conv2d):
            bias = layer(torch.zeros_like(beta))
            beta, gamma = layer(beta) - bias, layer(gamma) - bias
            share = beta.abs() / (beta.abs() + gamma.abs() + 1e-12)
            beta, gamma = beta + bias * share, gamma + bias * (1 - share)
        elif isinstance(layer, nn.ReLU):
            a = (beta + gamma).relu()
            beta = a - gamma.relu() if relu == "difference" else beta.relu()
            gamma = a - beta
        elif isinstance(layer, nn.MaxPool2d):
            _, where = F.max_pool2d(beta + gamma, 2, return_indices=True)
            beta, gamma = (part.flatten(2).gather(2, where.flatten(2)).view(where.shape) for part in (beta, gamma))
        else:
            beta, gamma = layer(beta), layer(gamma)
    return beta, gamma


def _on_cam(formula, kind):
    def penalty(model, x, y, masks):
        cam = gradcam(model, x, y)
        return formula(cam, shrink(getattr(masks, kind), len(cam)).double())

    return penalty


def _sigmoid(model, x, y, masks):
    beta, gamma = decomposition(model, x, masks.wrong, "own")
    return (beta.exp() / (beta.exp() + gamma.exp())).mean()


PENALTIES = {
    "RRR": lambda model, x, y, masks: ((masks.wrong * gradient(model, x, y)) ** 2).sum(),
    "RBR": lambda model, x, y, masks: ((masks.wrong * influence(model, x, y) * gradient(model, x, y)) ** 2).sum(),
    "RRR-G": _on_cam(lambda cam, wrong: ((wrong * cam) ** 2).sum(), "wrong"),
    "HINT": _on_cam(lambda cam, right: ((cam - right) ** 2).sum(), "right"),
    "Energy": _on_cam(lambda cam, right: 1 - (right * cam).sum() / (cam.sum() + 1e-6), "right"),
    "CDEP": lambda model, x, y, masks: decomposition(model, x, masks.wrong)[0].abs().sum(),
    "CDEP sigmoid": _sigmoid,
}
