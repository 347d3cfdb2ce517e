"""Reading the environment."""

from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured

from manyarm import data_directory


class LiteralEnv(environ.Env):
    """Takes values as typed. The library reads one that starts with $ as a variable's name."""

    def get_value(self, var: str, cast: Any = None, *arguments: Any, **options: Any) -> Any:
        if var in self.ENVIRON:
            return self.parse_value(self.ENVIRON[var], cast)
        return super().get_value(var, cast, *arguments, **options)


env = LiteralEnv()
DATA_DIR = data_directory.locate()


def whole_number(name: str, default: int, low: int, high: int) -> int:
    text = env.str(name, str(default)).strip()
    if not text.isdecimal() or not low <= int(text) <= high:
        raise ImproperlyConfigured(f"{name} is {text!r}. Set a whole number from {low} to {high}.")
    return int(text)
