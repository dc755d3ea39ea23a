"""TLS for a local cluster, on which one broken connection does not break the others.

After a system error such as a reset, Python leaves an entry in OpenSSL's error queue for
the thread. The next read that would block, on any connection, then fails with that error.
So a worker's death could disconnect the client, or another worker.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import Security


def _clear_errors_after(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        try:
            return method(*arguments)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with suppress(ssl.SSLError):  # this failure empties the queue
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("")
            raise

    return call


class _IsolatedSocket(ssl.SSLSocket):
    do_handshake = _clear_errors_after(ssl.SSLSocket.do_handshake)
    read = _clear_errors_after(ssl.SSLSocket.read)
    send = _clear_errors_after(ssl.SSLSocket.send)


class ClusterSecurity(Security):
    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _isolate_sockets(super().get_connection_args(role))  # type: ignore[no-untyped-call]

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _isolate_sockets(super().get_listen_args(role))  # type: ignore[no-untyped-call]


def _isolate_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    arguments["ssl_context"].sslsocket_class = _IsolatedSocket
    return arguments
