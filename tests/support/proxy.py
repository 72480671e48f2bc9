"""A TCP relay on loopback whose connections can be cut."""

import contextlib
import socket
import threading

from tests.support.site import free_port


class Proxy:
    def __init__(self, target_port, own_address="127.0.0.1"):
        self.own_address = own_address
        self.port, self.target_port, self.links = free_port(), target_port, []
        self.listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self.listener.accept()[0], socket.socket()
                far.bind((self.own_address, 0))
                far.connect_ex(("127.0.0.1", self.target_port))
                self.links += [near, far]
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
        self._shut([source, sink])

    @staticmethod
    def _shut(ends):
        for end in ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def cut(self):
        links, self.links = self.links, []
        self._shut(links)

    def close(self):
        self._shut([self.listener])
        self.listener.close()
        self.cut()
