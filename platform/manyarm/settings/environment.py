"""Reading the environment."""

import environ
from django.core.exceptions import ImproperlyConfigured

from manyarm import data_directory

env = environ.Env()
DATA_DIR = data_directory.locate()


def whole_number(name: str, default: int, low: int, high: int) -> int:
    text = env.str(name, str(default)).strip()
    if not text.isdecimal() or not low <= int(text) <= high:
        raise ImproperlyConfigured(f"{name} is {text!r}. Set a whole number from {low} to {high}.")
    return int(text)
