"""PySpark's worker daemon, for Unix sockets.

Spark ends an idle worker by closing its socket. The worker tries to report that on the same socket, which passes
unnoticed over TCP, but here would print a traceback in the middle of a healthy run.
"""

from socket import socket

from pyspark import daemon

serve = daemon.worker


def quiet(sock: socket, authenticated: bool) -> int:
    try:
        return int(serve(sock, authenticated))
    except BrokenPipeError:
        return 1


if __name__ == "__main__":
    daemon.worker = quiet
    daemon.manager()
