"""A client that sends any bytes and shows every message, for what no driver does on demand."""

import select
import socket
import ssl
import struct

from poolwarden.protocol import errors, messages, scram, startup
from poolwarden.protocol.messages import message

SYNC, FLUSH, COPY_DONE = message(b"S"), message(b"H"), message(b"c")


def _z(text):
    return (text if isinstance(text, bytes) else text.encode()) + b"\0"


def query(sql):
    return message(b"Q", _z(sql))


def parse(sql, name=""):
    return message(b"P", _z(name) + _z(sql) + b"\0\0")


def bind(name="", values=(), portal="", *, binary=False):
    given = b"".join(struct.pack("!i", len(v.encode())) + v.encode() for v in values)
    results = b"\0\1\0\1" if binary else b"\0\0"
    return message(b"B", _z(portal) + _z(name) + struct.pack("!HH", 0, len(values)) + given + results)


def execute(portal="", rows=0):
    return message(b"E", _z(portal) + struct.pack("!I", rows))


def describe(name="", of="S"):
    return message(b"D", of.encode() + _z(name))


def close(name="", of="S"):
    return message(b"C", of.encode() + _z(name))


def run(sql, *values):
    return parse(sql) + bind(values=values) + describe(of="P") + execute()


def copy_data(text):
    return message(b"d", text.encode())


def copy_fail():
    return message(b"f", _z("never mind"))


def function_call(oid, *values):
    given = b"".join(struct.pack("!i", len(value)) + value for value in values)
    return message(b"F", struct.pack("!IHH", oid, 0, len(values)) + given + b"\0\0")


def insecure_context():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class Raw:
    """Raw(host, port) has done TLS and no more. Raw.to(target) has logged in."""

    def __init__(self, host, port, *, tls=True):
        self.address = host, port
        self.sock = socket.create_connection(self.address, 30)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.sock.sendall(startup.SSL_REQUEST)
            assert self.sock.recv(1) == b"S"
            self.sock = insecure_context().wrap_socket(self.sock)
        self._file = self.sock.makefile("rb")
        self.reported = {}
        self.key = b""

    @classmethod
    def to(cls, pooler, *, direct=False, role=None, dbname=None, host=None, **settings):
        target = pooler.postgres if direct else pooler
        client = cls(host or target.host, target.port)
        role = role or pooler.role
        parameters = tuple((name.encode(), value.encode()) for name, value in settings.items())
        client.send(startup.packet(role.name, dbname or pooler.dbname, parameters))
        client.log_in(role.password)
        return client

    def log_in(self, password):
        exchange = scram.ClientExchange(self._request().split(b"\0"), b"")
        self.send(message(b"p", exchange.first()))
        salt, iterations = exchange.read_challenge(self._request())
        self.send(message(b"p", exchange.final(scram.derive_keys(password.encode(), salt, iterations))))
        exchange.confirm(self._request())
        self.until_ready()

    def _request(self):
        kind, body = self.read()
        if kind == "E":
            raise errors.refusal(body)
        return body[4:]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()

    def hang_up(self):
        self._file.close()
        self.sock.close()

    def send(self, *parts):
        self.sock.sendall(b"".join(parts))

    def read(self):
        header = self._file.read(5)
        if len(header) < 5:
            raise EOFError
        kind, body = header[:1].decode("latin-1"), self._file.read(int.from_bytes(header[1:]) - 4)
        if kind == "S":
            name, value, _ = body.split(b"\0")
            self.reported[name.decode()] = value.decode()
        elif kind == "K":
            self.key = body
        return kind, body

    def until_ready(self):
        replies = []
        while not replies or replies[-1][0] != "Z":
            replies.append(reply := self.read())
            if reply[0] == "E" and errors.is_fatal(reply[1]):
                raise errors.refusal(reply[1])
        return replies

    def has_reply(self, seconds):
        return bool(select.select([self.sock], [], [], seconds)[0])

    def until_closed(self):
        return self._file.read()

    def ask(self, *parts):
        self.send(*parts)
        return self.until_ready()

    def rows(self, sql):
        """Raises Refused on an error."""
        replies = self.ask(query(sql))
        if failure := next((body for kind, body in replies if kind == "E"), None):
            raise errors.refusal(failure)
        return rows_in(replies)

    def value(self, sql):
        return self.rows(sql)[0][0]

    def cancel(self, key=None):
        with socket.create_connection(self.address, 30) as sock:
            sock.sendall(startup.cancel_packet(key or self.key))
            assert sock.recv(1) == b""


def rows_in(replies):
    rows = (messages.values_at(body, 0) for kind, body in replies if kind == "D")
    return [tuple(None if value is None else value.decode(errors="replace") for value in row) for row in rows]


def kinds(replies):
    return "".join(kind for kind, _ in replies)


def sqlstates(replies):
    return [errors.field(body, b"C") for kind, body in replies if kind == "E"]
