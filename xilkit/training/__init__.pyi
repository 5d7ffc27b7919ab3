from .plain import train_plainly as train_plainly
from .presets import Preset as Preset
from .run import Run as Run
from .trainer import Trainer as Trainer, train as train
