"""A RabbitMQ node of one's own on loopback, with its own folder, ports and port mapper."""

import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.servers import free_port, listening, wait_for

# Debian's commands on the PATH would switch to the user and the folders of the system's own node.
SEARCH_PATH = os.pathsep.join(["/usr/lib/rabbitmq/bin", os.environ["PATH"]])
# One scheduler that sleeps when it is idle, where Erlang's own would spin on every core.
FRUGAL = "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none"


class RabbitMQ:
    """Use as a context manager. It starts in the background: `wait` until it takes connections."""

    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}/"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._cleanup = ExitStack()
        on_loopback = f"{FRUGAL} -kernel inet_dist_use_interface {{127,0,0,1}}"
        files = ("CONF_ENV_FILE", "CONFIG_FILE", "ENABLED_PLUGINS_FILE", "LOG_BASE", "MNESIA_BASE")
        self._environment = {
            **{f"RABBITMQ_{name}": str(self.folder / name.lower()) for name in files},
            "PATH": SEARCH_PATH,
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "RABBITMQ_NODENAME": "manyarm@localhost",
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODE_PORT": str(self.port),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": on_loopback,
            "RABBITMQ_CTL_ERL_ARGS": on_loopback,
        }

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self._running("epmd"))  # or the node would leave one behind
            wait_for(lambda: listening(int(self._environment["ERL_EPMD_PORT"])), "epmd")
            self._node = stack.enter_context(self._running("rabbitmq-server"))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def wait(self):
        def is_up():
            assert self._node.poll() is None, (self.folder / "rabbitmq-server.log").read_text()
            return listening(self.port)

        wait_for(is_up, "RabbitMQ", seconds=180)

    def control(self, *arguments):
        """What `rabbitmqctl` printed."""
        done = subprocess.run(
            ["rabbitmqctl", "--quiet", *arguments],
            env=self._environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def _running(self, program):
        with (
            (self.folder / f"{program}.log").open("a") as log,
            subprocess.Popen(
                [program],
                env=self._environment,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                process_group=0,
            ) as process,
        ):
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
