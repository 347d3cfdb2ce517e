"""A PostgreSQL cluster of one's own, to restart or to measure alone."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.servers import free_port

# PostgreSQL refuses to run as root.
USER = "nobody" if os.geteuid() == 0 else None


class Postgres:
    """Use as a context manager. It listens on loopback, with default settings."""

    def __init__(self, *initdb_options):
        self.options = ("--auth=trust", "--username=manyarm", "--encoding=UTF8", *initdb_options)

    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="manyarm-postgres-")), free_port()
        self.url = f"postgres://manyarm@127.0.0.1:{self.port}/postgres"
        if USER:
            shutil.chown(self.folder, USER)
        self._run("initdb", *self.options, "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    @property
    def pid(self):
        return int((self.folder / "data/postmaster.pid").read_text().split()[0])

    def start(self, largest_file=None):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder}"
        limit = ["prlimit", f"--fsize={largest_file}"] if largest_file else []
        self._run("pg_ctl", "start", "--wait", "--options", options, "--log", "log", through=limit)

    def stop(self, mode="immediate"):
        """By default as in a crash: no checkpoint, and recovery at the next start."""
        self._run("pg_ctl", "stop", "--wait", "--mode", mode)

    def _run(self, program, *arguments, through=()):
        debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
        command = [*through, debian[-1] if debian else program, *arguments, "-D", "data"]
        subprocess.run(command, cwd=self.folder, user=USER, check=True, capture_output=True)


if __name__ == "__main__":  # run a command with DATABASE_URL naming a cluster of its own
    with Postgres() as cluster:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"DATABASE_URL": cluster.url}))
