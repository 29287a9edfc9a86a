"""Real PostgreSQL servers: the lab's shared one, and scratch ones that a test may break."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psycopg
from psycopg.sql import SQL, Identifier, Literal

from tests.harness.network import IP, dropping, endpoint, neighbour
from tests.harness.wait import wait_for

# A scratch server ends when the thread that started it does. This thread lasts as long as the process.
_starter = ThreadPoolExecutor(1)


class Role(NamedTuple):
    name: str
    password: str


class Postgres:
    """The shared server. Other tests use it at the same time, and it has 100 connections in all."""

    def __init__(self):
        self.host = os.environ["LAB_DB_HOST"]
        self.port = int(os.environ["LAB_DB_PORT"])
        self.ca = Path(os.environ["LAB_DB_CA"])
        self.admin = Role("postgres", urlsplit(os.environ["LAB_ADMIN_URL"]).password)
        self._databases = []

    def connect(self, dbname="postgres", role=None, **options):
        user, password = role or self.admin
        options = {"autocommit": True, "connect_timeout": 5, **options}
        return psycopg.connect(
            host=self.host, port=self.port, dbname=dbname, user=user, password=password, **options
        )

    def url(self):
        return "postgresql://{}:{}@{}/postgres".format(*self.admin, endpoint(self.host, self.port))

    def sql(self, query, params=None, *, dbname="postgres"):
        """Runs as the superuser, and returns the rows if there are any."""
        with self.connect(dbname) as connection:
            cursor = connection.execute(query, params)
            return cursor.fetchall() if cursor.description else None

    def create_role(self, name=None, password=None, options=""):
        role = Role(name or f"role_{secrets.token_hex(4)}", password or secrets.token_hex(8))
        statement = SQL("CREATE ROLE {} LOGIN PASSWORD {} {}")
        self.sql(statement.format(Identifier(role.name), Literal(role.password), SQL(options)))
        return role

    def set_password(self, role, password):
        self.sql(SQL("ALTER ROLE {} PASSWORD {}").format(Identifier(role.name), Literal(password)))
        return Role(role.name, password)

    def create_database(self, name=None, owner=None):
        """`owner` is a Role. Returns the name."""
        name = name or f"db_{secrets.token_hex(4)}"
        owner = owner or self.admin
        self.sql(SQL("CREATE DATABASE {} OWNER {}").format(Identifier(name), Identifier(owner.name)))
        self._databases.append(name)
        return name

    def close(self):
        for name in self._databases:
            self.sql(SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(Identifier(name)))


class ScratchPostgres(Postgres):
    """A server on an address and port of its own. `settings` go into postgresql.conf.

    With `tls`, the lab's CA signs a certificate for the address and for the DNS `names`.
    """

    def __init__(self, *, host=None, port=None, tls=True, names=(), primary=None, **settings):
        super().__init__()
        self.host = host or neighbour(self.host, 2 + secrets.randbelow(250))
        # Below the ephemeral range, so that no client takes the port while the server is stopped.
        self.port = port or 20000 + secrets.randbelow(10000)
        self.folder = self.ca.with_name(f"scratch-{secrets.token_hex(4)}")
        self._inherited = {"tls": tls, "names": names, **settings}
        self._standbys = []
        self._process = None

        if primary:
            _run(
                "pg_basebackup",
                "-d",
                primary.url(),
                "-D",
                self.folder,
                "-R",
                "--checkpoint=fast",
                "--no-sync",
            )
        else:
            _run("cp", "-a", self.ca.with_name("template"), self.folder)
        if tls:
            self._issue_certificate(names)
        self.configure(listen_addresses=self.host, port=self.port, ssl=tls, **settings)
        self.start()

    def _issue_certificate(self, names):
        alternatives = ",".join([f"IP:{self.host}", *(f"DNS:{name}" for name in names)])
        _run(
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
            *("-subj", f"/CN={self.host}", "-CA", self.ca, "-CAkey", self.ca.with_suffix(".key")),
            *("-addext", "basicConstraints=critical,CA:FALSE", "-addext", f"subjectAltName={alternatives}"),
            *("-keyout", self.folder / "server.key", "-out", self.folder / "server.crt"),
        )

    def configure(self, **settings):
        """Takes effect at the next start or pg_reload_conf()."""
        with (self.folder / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def start(self):
        with (self.folder / "log").open("w") as log:
            command = _as_nobody("postgres", "-D", self.folder)
            self._process = _starter.submit(
                subprocess.Popen, command, stdout=log, stderr=log, cwd="/"
            ).result()
        wait_for(lambda: self._process.poll() is not None or self.sql("SELECT 1"), interval=0.02)
        assert self._process.poll() is None, self.log()

    def stop(self, mode="fast"):
        """`mode` is "fast", or "immediate" for a crash."""
        self._process.send_signal({"fast": signal.SIGINT, "immediate": signal.SIGQUIT}[mode])
        self._process.wait(30)

    def log(self):
        """Since the last start."""
        return (self.folder / "log").read_text()

    def standby(self, **options):
        """Starts a streaming standby on the same port of another address, so that DNS can fail over to it."""
        taken = {server.host for server in [self, *self._standbys]}
        host = secrets.choice([each for n in range(2, 252) if (each := neighbour(self.host, n)) not in taken])
        standby = ScratchPostgres(
            primary=self, **{"host": host, "port": self.port, **self._inherited, **options}
        )
        self._standbys.append(standby)
        return standby

    def promote(self):
        assert self.sql("SELECT pg_promote()") == [(True,)]

    def black_hole(self):
        """Drops every packet to and from the server, as when its machine vanishes."""
        return dropping(
            arriving=[f"{IP} daddr {self.host} tcp dport {self.port}"],
            leaving=[f"{IP} saddr {self.host} tcp sport {self.port}"],
        )

    def close(self):
        for standby in self._standbys:
            standby.close()
        self.stop("immediate")
        shutil.rmtree(self.folder)


def _as_nobody(*command):
    group = pwd.getpwnam("nobody").pw_gid
    return ["setpriv", "--reuid=nobody", f"--regid={group}", "--clear-groups", "--pdeathsig=QUIT", *command]


def _run(*command):
    done = subprocess.run(_as_nobody(*command), cwd="/", capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
