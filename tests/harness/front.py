"""A stand-in for what managed databases put in front of PostgreSQL: a proxy that ends TLS."""

import contextlib
import select
import socket
import socketserver
import ssl
import threading

from poolwarden.protocol import errors, startup


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        front, server = self.server, self.server.postgres
        front.accepted += 1
        with contextlib.suppress(OSError):
            if self.request.recv(8) != startup.SSL_REQUEST or not front.is_up:
                return
            self.request.sendall(b"S")
            with front.context.wrap_socket(self.request, server_side=True) as client:
                first = client.recv(startup.MAX_PACKET)
                if front.is_strict and b"tcp_" in first:
                    client.sendall(
                        errors.fatal("08P01", "unsupported startup parameter: tcp_keepalives_idle")
                    )
                    return
                with socket.create_connection((server.host, server.port)) as upstream:
                    upstream.sendall(first)
                    _relay({client: upstream, upstream: client})


def _relay(other):
    while True:
        for sock in select.select(list(other), [], [])[0]:
            if not (data := sock.recv(1 << 16)):
                return
            other[sock].sendall(data)


class Front(socketserver.ThreadingTCPServer):
    """Shows the server's certificate. While it is not up, it accepts each connection and closes it."""

    daemon_threads = True

    def __init__(self, postgres, *, is_strict=False):
        self.address_family = socket.AF_INET6 if ":" in postgres.host else socket.AF_INET
        super().__init__((postgres.host, 0), _Handler)
        self.postgres = postgres
        self.port = self.server_address[1]
        self.is_strict = is_strict
        self.is_up = True
        self.accepted = 0
        self.names = set()
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.num_tickets = 0
        self.context.load_cert_chain(postgres.folder / "server.crt", postgres.folder / "server.key")
        self.context.sni_callback = lambda _socket, name, _context: self.names.add(name)
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
