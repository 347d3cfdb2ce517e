"""Settings, one file a topic. Every one that an operator may change comes from the environment."""

from .admin import *  # noqa: F403
from .api import *  # noqa: F403
from .application import *  # noqa: F403
from .background import *  # noqa: F403
from .database import *  # noqa: F403
from .logs import *  # noqa: F403
from .mail import *  # noqa: F403
from .security import *  # noqa: F403
from .sources import *  # noqa: F403
from .spelling import *  # noqa: F403
from .sso import *  # noqa: F403
