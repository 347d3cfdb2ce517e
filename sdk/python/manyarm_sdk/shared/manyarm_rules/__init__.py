"""Who enters an experiment, and which arm they get.

The SDK carries this package inside its own, and the server's wheel installs it as `manyarm_rules`,
so each installs alone and neither overwrites the other. It therefore uses relative imports and the
standard library only. sdk/cases.json pins its answers.
"""

from .conditions import OPERATORS
from .hashing import HASH_VERSION, draw, edges

__all__ = ["HASH_VERSION", "OPERATORS", "draw", "edges"]
