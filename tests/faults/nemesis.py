"""Kills, freezes and cuts, chosen by a seed. It signals only the processes under its own site and database server."""

import contextlib
import os
import random
import signal
import time
from collections import Counter
from pathlib import Path


def family(process_id):
    with contextlib.suppress(OSError):
        children = [
            child for file in Path(f"/proc/{process_id}/task").glob("*/children") for child in file.read_text().split()
        ]
        return [process_id, *(member for child in children for member in family(int(child)))]
    return []


def send(process_ids, number):
    for process_id in process_ids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process_id, number)


class Kept:
    """A program that is started again after each kill, and must not end by itself."""

    def __init__(self, site, *words):
        self.site, self.words, self.runs = site, words, []
        self.start()

    def start(self):
        self.runs.append(self.site.start(*self.words))

    def check(self):
        assert self.runs[-1].running(), f"{self.words} ended: {self.runs[-1].err.read_text()}"

    def process_ids(self):
        return [self.runs[-1].process.pid]

    def kill(self):
        self.check()
        self.runs[-1].kill()
        self.start()


class Repeated(Kept):
    """A job that is run again whenever it has ended. It may fail while a server is away, but must not crash."""

    def check(self):
        assert self.runs[-1].process.poll() in (None, 0, 1), self.runs[-1].err.read_text()

    def process_ids(self):
        if not self.runs[-1].running():
            self.kill()
        return super().process_ids()


class KeptTail(Kept):
    """As a client must, it drops what came after its last checkpoint, and resumes there."""

    def __init__(self, site, source, *words):
        self.committed, self.fixed_words = [], ("dbclient", "tail", source, "--checkpoints", *words)
        super().__init__(site)

    def start(self, *words):
        if self.runs:
            lines = self.runs[-1].lines()
            self.committed += lines[
                : max((n + 1 for n, line in enumerate(lines) if line["type"] == "checkpoint"), default=0)
            ]
            self.runs[-1].out.unlink()
        self.words = (
            *self.fixed_words,
            "--from",
            self.committed[-1]["location"] if self.committed else "earliest",
            *words,
        )
        super().start()

    def finish(self):
        self.check()
        self.runs[-1].kill()
        self.start("--once")
        assert self.runs[-1].wait() == 0, self.runs[-1].err.read_text()
        return self.committed + self.runs[-1].lines()


class DirectorsChild:
    def __init__(self, director, word):
        self.director, self.word = director, word.encode()

    def process_ids(self):
        def is_one(process_id):
            with contextlib.suppress(OSError):
                return self.word in Path(f"/proc/{process_id}/cmdline").read_bytes().split(b"\0")[5:]

        return [child for child in family(self.director.process_ids()[0])[1:] if is_one(child)][:1]

    def kill(self):
        send(self.process_ids(), signal.SIGKILL)


class Database:
    def __init__(self, server):
        self.server = server

    def process_ids(self):
        return family(self.server.process.pid)

    def kill(self):
        send(self.process_ids(), signal.SIGKILL)
        self.server.process.wait()
        self.server.start()


class Nemesis:
    def __init__(self, seed, victims, proxies):
        self.dice, self.victims, self.proxies, self.counts, self.deck = (
            random.Random(seed),
            victims,
            proxies,
            Counter(),
            [],
        )

    def strike(self):
        """Deals from a shuffled deck, so that a short run has every kind too."""
        if not self.deck:
            self.deck = [(verb, kind) for verb in ("kill", "freeze") for kind in self.victims] + [
                ("cut", link) for link in self.proxies
            ]
            self.dice.shuffle(self.deck)
        verb, kind = self.deck.pop()
        pause = self.dice.uniform(0, 0.3)
        if verb == "cut":
            self.proxies[kind].cut()
        else:
            victim = self.dice.choice(self.victims[kind])
            deadline = time.monotonic() + 60
            while not (process_ids := victim.process_ids()):
                assert time.monotonic() < deadline, f"no {kind} came back"
                time.sleep(0.02)
            if verb == "kill":
                victim.kill()
            else:
                send(process_ids, signal.SIGSTOP)
                time.sleep(pause)
                send(process_ids, signal.SIGCONT)
        self.counts[verb, kind] += 1
        time.sleep(0.3 - pause)  # How long a fault lasts, and the next waits, is part of the dice.
