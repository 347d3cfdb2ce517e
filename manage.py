#!/usr/bin/env python
"""`python manage.py X` is `manyarm X`, run from a checkout."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    root = Path(__file__).resolve().parent
    folders = [str(root / name) for name in (".", "platform", "sdk/python/manyarm_sdk/shared")]
    sys.path[:0] = folders
    # `serve` starts fresh interpreters, which must find the checkout too.
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join([*folders, inherited] if inherited else folders)
    from manyarm.__main__ import main

    main()
