"""Networks for the lessons. Any other nn.Module that returns logits works as well."""

from xilkit.models.pretrained import resnet18, vgg16
from xilkit.models.small import fooled, lesson_cnn, mlp, paper_cnn

__all__ = ["fooled", "lesson_cnn", "mlp", "paper_cnn", "resnet18", "vgg16"]
