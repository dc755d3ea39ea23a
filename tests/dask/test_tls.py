"""A reset of one TLS connection must not fail another on the same thread."""

import select
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from treewright.dask.tls import ClusterSecurity


def connect_pair(security, stack):
    server_context = security.get_listen_args("scheduler")["ssl_context"]
    client_context = security.get_connection_args("client")["ssl_context"]
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        accepted = pool.submit(
            lambda: server_context.wrap_socket(server.accept()[0], server_side=True)
        )
        client = client_context.wrap_socket(
            socket.create_connection(server.getsockname())
        )
        return stack.enter_context(accepted.result()), stack.enter_context(client)


def test_a_reset_does_not_fail_a_read_on_another_connection():
    security = ClusterSecurity.temporary()
    with ExitStack() as stack:
        broken, peer = connect_pair(security, stack)
        healthy, _ = connect_pair(security, stack)
        healthy.setblocking(False)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()
        select.select([broken], [], [], 10)
        with pytest.raises(OSError, match=r"reset|Broken pipe|EOF"):
            broken.send(b"x")
        with pytest.raises(ssl.SSLWantReadError):
            healthy.recv(1)
