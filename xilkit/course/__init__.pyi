from .exercise import check as check, hint as hint, solution as solution
from .grading import grade as grade
from .mysteries import Mystery as Mystery, mystery as mystery
