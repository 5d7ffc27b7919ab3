"""How an exercise is made and judged. The exercises themselves lie beside their lessons, as lessons/NN-exercises.py."""

from xilkit.course import material
from xilkit.course.exercises.base import Exercise

EXERCISES: dict[str, Exercise] = {each.id: each for part in material.modules("exercises") for each in part.EXERCISES}
