"""A client's way to a pooler, in a pod or on loopback."""

from urllib.parse import quote, urlencode

import psycopg

from tests.harness.network import endpoint
from tests.harness.postgres import Role


class Entrance:
    """A subclass has `host`, `role`, `dbname`, `postgres` and `ca_file`."""

    port = 6432

    def backends(self, user=None, dbname=None):
        """The process ids of the pooled connections, as the server sees them."""
        rows = self.postgres.sql(
            "SELECT pid FROM pg_stat_activity WHERE usename = %s AND datname = %s",
            [(user or self.role).name, dbname or self.dbname],
        )
        return {pid for (pid,) in rows}

    def dsn(self, user=None, dbname=None, host=None, port=None, *, password=None, **params):
        """A URL. `user` is a Role or a name. The certificate is verified unless `host` is given."""
        user = user or self.role
        name, known = user if isinstance(user, Role) else (user, self.role.password)
        params.setdefault("sslmode", "require" if host else "verify-full")
        if params["sslmode"].startswith("verify") and "sslrootcert" not in params:
            params["sslrootcert"] = self.ca_file()
        login = f"{quote(name, safe='')}:{quote(known if password is None else password, safe='')}"
        path = quote(dbname or self.dbname, safe="")
        query = urlencode(params, quote_via=quote)
        return f"postgresql://{login}@{endpoint(host or self.host, port or self.port)}/{path}?{query}"

    def connect(self, *args, autocommit=True, **params):
        """A psycopg connection. Takes what `dsn` takes."""
        return psycopg.connect(self.dsn(*args, **{"connect_timeout": 10, **params}), autocommit=autocommit)

    def sql(self, query, params=None, **target):
        """One statement on a new connection. Returns the rows if there are any."""
        with self.connect(**target) as connection:
            cursor = connection.execute(query, params)
            return cursor.fetchall() if cursor.description else None
