"""A MariaDB server of one's own."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pymysql

from tests.servers import free_port, wait_for

PATH = f"{os.environ['PATH']}:/usr/sbin"


class MariaDB:
    """Use as a context manager. It listens on loopback."""

    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="manyarm-mariadb-")), free_port()
        self.url = f"mysql://root@127.0.0.1:{self.port}/shop"
        options = ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=4M"]
        options += ["--user=root"] if os.geteuid() == 0 else []
        install = [shutil.which("mariadb-install-db", path=PATH), *options, "--skip-test-db"]
        subprocess.run(
            [*install, "--auth-root-authentication-method=normal"], check=True, capture_output=True
        )
        address = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/s"]
        self.process = subprocess.Popen(
            [shutil.which("mariadbd", path=PATH), *options, *address], stderr=subprocess.DEVNULL
        )
        wait_for(self._create_database)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)

    def _create_database(self):
        try:
            with pymysql.connect(host="127.0.0.1", port=self.port, user="root") as connection:
                connection.cursor().execute("CREATE DATABASE shop CHARACTER SET utf8mb4")
        except pymysql.OperationalError:
            return False
        return True
