"""A scratch PostgreSQL server on loopback, and a PgBouncer to put in front of it."""

import itertools
import os
import random
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote, urlsplit

HOST = "127.0.0.1"
USER, PASSWORD = "app", "scratch-hunter2"
ADMIN = "postgres"
# Neither server will run as root.
ACCOUNT = (
    {"user": "postgres", "group": "postgres", "extra_groups": []} if os.name == "posix" and not os.getuid() else {}
)


def find_postgres():
    """The folder of the server's programs, or None. Debian keeps them off PATH."""
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    versions = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((it.parent for it in versions), key=lambda it: float(it.parent.name), default=None)


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def at_port(url, port):
    """The same database, reached through another port of loopback."""
    parts = urlsplit(url)
    return parts._replace(netloc=f"{parts.netloc.rpartition(':')[0]}:{port}").geturl()


def sql(url, statement, values=None):
    """The rows of one statement, on a connection of its own."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values)
        return cursor.fetchall() if cursor.description else []


def free_port():
    """Below the range of outgoing connections, one of which could take it while its server is down."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        return port


class Scratch:
    """A server's folder. On `close`, or if this process dies in any way, `stop` is run in it and it is removed."""

    def __init__(self, stop):
        self.path = Path(tempfile.mkdtemp(prefix="callboard-postgres-"))
        if ACCOUNT:
            shutil.chown(self.path, ACCOUNT["user"], ACCOUNT["group"])
        script = f"read line; {stop}; rm -rf {shlex.quote(str(self.path))}"
        self.cleaner = self.spawn("sh", "-c", script, stdin=subprocess.PIPE)

    def spawn(self, *command, stdin=subprocess.DEVNULL):
        with open(self.path / "output", "ab") as output:
            return subprocess.Popen(
                command, cwd=self.path, stdin=stdin, stdout=output, stderr=output, start_new_session=True, **ACCOUNT
            )

    def run(self, *command):
        if self.spawn(*command).wait():
            raise RuntimeError(f"{command[0]} failed:\n{self.output()[-2000:]}")

    def output(self):
        return (self.path / "output").read_text(errors="replace")

    def write(self, name, text):
        (self.path / name).write_text(text)
        (self.path / name).chmod(0o644)

    def close(self):
        self.cleaner.communicate(b"\n")


class Postgres:
    """A context manager. Its URLs have a password, and a user who owns the database and is no superuser.

    Pass `fsync=True` for whatever is measured. Other keywords are the server's settings.
    """

    def __init__(self, *, fsync=False, **settings):
        self.programs = find_postgres()
        if self.programs is None:
            raise SystemExit("PostgreSQL is not installed: initdb is neither on PATH nor in /usr/lib/postgresql.")
        self.port = free_port()
        self.settings = {"listen_addresses": HOST, "port": self.port, "unix_socket_directories": "", "fsync": fsync}
        self.settings |= settings
        self.numbers = itertools.count(1)

    def __enter__(self):
        self.folder = Scratch(stop=f"{shlex.quote(str(self.programs / 'pg_ctl'))} stop -D data -m immediate")
        try:
            self.folder.write("password", PASSWORD)
            access = ("-U", ADMIN, "-A", "scram-sha-256", "--pwfile", "password")
            self.folder.run(self.programs / "initdb", "data", "--no-sync", "--no-locale", "-E", "UTF8", *access)
            with open(self.folder.path / "data/postgresql.conf", "a") as file:
                file.writelines(f"{name} = '{value}'\n" for name, value in self.settings.items())
            self.start()
            sql(self.admin_url, f"CREATE ROLE {USER} LOGIN CREATEDB PASSWORD '{PASSWORD}'")
        except BaseException:
            self.folder.close()
            raise
        return self

    def __exit__(self, *error):
        self.folder.close()

    def url(self, database, user=USER, password=PASSWORD):
        return f"postgresql://{user}:{quote(password, safe='')}@{HOST}:{self.port}/{database}"

    @property
    def admin_url(self):
        return self.url("postgres", ADMIN)

    @property
    def pid(self):
        """The postmaster's, whose children are the server's other processes."""
        return int((self.folder.path / "data/postmaster.pid").read_text().split()[0])

    def new_database(self):
        name = f"scratch{next(self.numbers)}"
        sql(self.admin_url, f"CREATE DATABASE {name} OWNER {USER}")
        return self.url(name)

    def drop_database(self, url):
        sql(self.admin_url, f"DROP DATABASE {urlsplit(url).path[1:]} WITH (FORCE)")

    def start(self):
        self.folder.run(self.programs / "pg_ctl", "start", "-D", "data", "-w")

    def stop(self, mode="fast"):
        """With "immediate" it is a crash, from which the next start recovers."""
        self.folder.run(self.programs / "pg_ctl", "stop", "-D", "data", "-w", "-m", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()


class PgBouncer:
    """A context manager: a pool in transaction mode in front of a `Postgres`. Keywords are its settings."""

    def __init__(self, server, **settings):
        self.program = find_pgbouncer()
        if self.program is None:
            raise SystemExit("PgBouncer is not installed: pgbouncer is neither on PATH nor in /usr/sbin.")
        self.server, self.port = server, free_port()
        self.settings = {
            "listen_addr": HOST,
            "listen_port": self.port,
            "unix_socket_dir": "",
            "pidfile": "pid",
            "auth_type": "scram-sha-256",
            "auth_file": "users",
            "pool_mode": "transaction",
            # A client then seldom gets the same session twice, so whatever relies on one fails.
            "server_round_robin": 1,
            "server_login_retry": 1,
            **settings,
        }

    def __enter__(self):
        self.folder = Scratch(stop="test -f pid && kill -KILL $(cat pid)")
        lines = ["[databases]", f"* = host={HOST} port={self.server.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in self.settings.items()]
        self.folder.write("pgbouncer.ini", "\n".join(lines) + "\n")
        self.folder.write("users", f'"{USER}" "{PASSWORD}"\n')
        self.process = self.folder.spawn(self.program, "pgbouncer.ini")
        while "process up" not in (output := self.folder.output()):
            if self.process.poll() is not None:
                self.folder.close()
                raise RuntimeError(f"pgbouncer failed:\n{output}")
            time.sleep(0.01)
        return self

    def __exit__(self, *error):
        self.folder.close()
        self.process.wait()

    def url(self, direct):
        """The URL of one of the server's databases, through the pool."""
        return at_port(direct, self.port)
