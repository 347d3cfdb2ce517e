#!/usr/bin/env python
"""`python manage.py X` is `manyarm X`, run from a checkout."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parent / "platform"))
    from manyarm.__main__ import main

    main()
