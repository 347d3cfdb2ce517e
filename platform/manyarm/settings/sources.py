"""The databases that sources may read. MANYARM_SOURCE_SHOP=URL is the connection named shop."""

import os

_PREFIX = "MANYARM_SOURCE_"
MANYARM_CONNECTIONS = {
    name.removeprefix(_PREFIX).lower(): url.strip()
    for name, url in sorted(os.environ.items())
    if name.startswith(_PREFIX) and url.strip()
}
