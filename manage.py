#!/usr/bin/env python
"""`python manage.py X` is `manyarm X`, run from a checkout."""

import sys
from pathlib import Path

if __name__ == "__main__":
    root = Path(__file__).resolve().parent
    sys.path[:0] = [str(root / "platform"), str(root / "sdk/python/manyarm_sdk/shared")]
    from manyarm.__main__ import main

    main()
