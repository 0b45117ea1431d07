"""A TCP proxy on loopback in front of a scratch database, which loses connections on demand."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from support.postgres import HOST, at_port

# PostgreSQL's ReadyForQuery outside a transaction: whatever came before it is committed.
IDLE = b"Z\x00\x00\x00\x05I"


class Proxy:
    """A context manager. `url` leads through it to the database of the URL that it is given."""

    def __init__(self, url):
        self.target = (HOST, urlsplit(url).port)
        self.listener = socket.create_server((HOST, 0))
        self.url = at_port(url, self.listener.getsockname()[1])
        self.lock = threading.Lock()
        self.links = set()
        self.doomed = []
        self.away = False  # while it is set, new connections are closed at once
        self.closed = False
        self.lost_answers = 0
        self.turned_away = 0

    def __enter__(self):
        self.acceptor = threading.Thread(target=self.accept, daemon=True)
        self.acceptor.start()
        return self

    def __exit__(self, *error):
        self.closed = True
        socket.create_connection(self.listener.getsockname()).close()
        self.acceptor.join()
        self.listener.close()
        for link in self.drop():
            link.thread.join()

    def drop(self):
        """Cuts every connection, and gives them."""
        with self.lock:
            links = list(self.links)
        for link in links:
            link.cut()
        return links

    def lose_answer(self, to=b""):
        """The next request that holds these bytes is carried out and committed, and then its connection is cut."""
        with self.lock:
            self.doomed.append(to)

    def dooms(self, request):
        with self.lock:
            for text in self.doomed:
                if text in request:
                    self.doomed.remove(text)
                    return True
        return False

    def accept(self):
        while True:
            client, _ = self.listener.accept()
            if self.closed:
                return client.close()
            try:
                if self.away:
                    raise ConnectionRefusedError
                link = Link(self, client, socket.create_connection(self.target))
            except OSError:
                self.turned_away += 1
                client.close()
            else:
                with self.lock:
                    self.links.add(link)
                    link.thread.start()


class Link:
    def __init__(self, proxy, client, server):
        self.proxy, self.client, self.server = proxy, client, server
        self.logged_in = self.doomed = False
        self.thread = threading.Thread(target=self.run, daemon=True)

    def run(self):
        with self.client, self.server:
            answers = threading.Thread(target=self.carry, args=(self.server, self.client, self.answer), daemon=True)
            answers.start()
            self.carry(self.client, self.server, self.request)
            answers.join()
        with self.proxy.lock:
            self.proxy.links.remove(self)

    def carry(self, source, sink, look):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 20):
                look(data)
                sink.sendall(data)
        self.cut()

    def request(self, data):
        if self.logged_in and not self.doomed:
            self.doomed = self.proxy.dooms(data)

    def answer(self, data):
        if data.endswith(IDLE):
            self.logged_in = True
            if self.doomed:
                with self.proxy.lock:
                    self.proxy.lost_answers += 1
                raise ConnectionResetError

    def cut(self):
        for end in (self.client, self.server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
