"""What a suite is made of. A suite is a module ``benchmarks/suites/NAME.py`` with a list CASES.

Suites import only NumPy at the top, and everything else inside their functions: geomstats runs in
an environment without JAX, and our side must run without any peer.
"""

import dataclasses
from collections.abc import Callable


@dataclasses.dataclass(frozen=True)
class Case:
    """One operation at one size.

    `data` makes seeded NumPy inputs. `ours` and each peer take those inputs, do their imports and
    set-up, and return the function of no arguments that is timed. It returns an array (or None)
    that is compared between them. A peer that does a fraction of the work has its time multiplied
    by its entry in `scale`, and is marked as extrapolated. Without `repeat`, only the first call
    is timed.
    """

    name: str
    data: Callable[[], tuple]
    ours: Callable[..., Callable]
    peers: dict[str, Callable[..., Callable]] = dataclasses.field(default_factory=dict)
    scale: dict[str, float] = dataclasses.field(default_factory=dict)
    repeat: bool = True
