"""Who enters an experiment, and which arm they get.

The server imports this package as `experiments.rules` and the SDK as `manyarm_sdk.rules`, so it
uses relative imports and the standard library only. sdk/cases.json pins its answers.
"""

from .gate import Gate
from .hashing import HASH_VERSION, choose_arm, draw, edges
from .targeting import OPERATORS, check_targeting

__all__ = ["HASH_VERSION", "OPERATORS", "Gate", "check_targeting", "choose_arm", "draw", "edges"]
