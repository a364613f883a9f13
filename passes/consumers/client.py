"""The caller's side of a consumer: it starts the worker, and turns a crash or a hang into an error."""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from ir_tools.saving import save_model
from passes.consumers.catalog import CONSUMERS, own_function, require
from passes.consumers.printed import Printed
from passes.consumers.protocol import ConsumerError, Execution, Feeds
from passes.errors import UsageError

TIMEOUT_VARIABLE = "PASSES_CONSUMER_TIMEOUT"
_DEFAULT_TIMEOUT = 900.0
_STARTUP_TIMEOUT = 120.0
_SHUTDOWN_TIMEOUT = 5.0

ModelOrPath = ir.Model | str | os.PathLike[str]


class Consumer:
    """Runs models one after another in one worker process, which is replaced if it dies."""

    def __init__(self, name: str, timeout: float | None = None) -> None:
        require(name)
        self._reference, self._own = name, own_function(name)
        self.name = str(self._own or name)
        self._leads_group = bool(self._own) or CONSUMERS[name].waits_for_programs
        self.timeout = timeout or chosen_timeout()
        self._worker: subprocess.Popen[bytes] | None = None
        self._printed: Printed | None = None

    def run(self, model: ModelOrPath, feeds: Feeds) -> list[np.ndarray]:
        """The model's outputs. Feeds are cast to its input types, and those it does not take are ignored."""
        return self.execute(model, feeds).outputs

    def execute(self, model: ModelOrPath, feeds: Feeds) -> Execution:
        """Like `run`, with the time taken and the name of what computed the values."""
        self.start()
        with as_file(model) as path:
            return self._exchange((path, dict(feeds)), self.timeout)

    def start(self) -> None:
        if self._worker:
            return
        # What the shipped consumers print is noise.
        if self._own and not self._printed:
            self._printed = Printed()
        # Not multiprocessing: spawning would run the caller's main script again, and forking breaks CUDA.
        self._worker = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "passes.consumers.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed.descriptor if self._printed else subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=self._leads_group,
        )
        try:
            self._exchange(self._reference, max(self.timeout, _STARTUP_TIMEOUT), "as it started")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if worker := self._worker:
            assert worker.stdin
            with contextlib.suppress(OSError):
                worker.stdin.close()  # The end of its input asks the worker to stop.
            self._discard(worker, _SHUTDOWN_TIMEOUT)
        printed, self._printed = self._printed, None
        if printed:
            printed.close()

    def _exchange(self, request: object, timeout: float, when: str = "") -> Any:
        worker = self._worker
        assert worker and worker.stdin and worker.stdout
        timed_out = threading.Event()

        def give_up() -> None:
            timed_out.set()
            self._kill(worker)

        watchdog = threading.Timer(timeout, give_up)
        watchdog.start()
        try:
            worker.stdin.write(pickle.dumps(request))
            worker.stdin.flush()
            reply = pickle.load(worker.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._discard(worker, _SHUTDOWN_TIMEOUT)
            silence = f"gave no answer in {timeout:g} s ({TIMEOUT_VARIABLE} sets that)"
            fate = f"{silence if timed_out.is_set() else _crash(worker.returncode)} {when}".rstrip()
            raise ConsumerError(f"the {self.name} consumer {fate}{self._last_words()}") from None
        except BaseException:
            self._discard(worker, 0)  # Its answer would be taken for the next request's.
            raise
        finally:
            watchdog.cancel()
        last_words = self._last_words()
        if isinstance(reply, Exception):
            raise type(reply)(f"{reply}{last_words}")
        return reply

    def _last_words(self) -> str:
        words = self._printed and self._printed.last_words()
        return f"; the last that it printed was: {words}" if words else ""

    def _discard(self, worker: subprocess.Popen[bytes], patience: float) -> None:
        self._worker = None
        with contextlib.suppress(OSError), worker:  # Leaving the block closes the pipes and waits.
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    worker.wait(patience)
            finally:
                self._kill(worker)

    def _kill(self, worker: subprocess.Popen[bytes]) -> None:
        """A user's function often waits for a program that it started, so its whole group goes."""
        if self._leads_group and hasattr(os, "killpg"):
            with contextlib.suppress(OSError):
                os.killpg(worker.pid, signal.SIGKILL)
        worker.kill()


@contextlib.contextmanager
def open_consumer(name: str, timeout: float | None = None) -> Iterator[Consumer]:
    """Start a named consumer, or FILE.py:FUNCTION. `timeout` is the limit for one model, in seconds."""
    with contextlib.closing(Consumer(name, timeout)) as consumer:
        consumer.start()
        yield consumer


def chosen_timeout() -> float:
    """The limit for one model, in seconds."""
    written = os.environ.get(TIMEOUT_VARIABLE) or _DEFAULT_TIMEOUT
    with contextlib.suppress(ValueError):
        if (seconds := float(written)) > 0:
            return min(seconds, threading.TIMEOUT_MAX)
    raise UsageError(f"{TIMEOUT_VARIABLE} takes a number of seconds above 0, not {written!r}")


def _crash(status: int) -> str:
    return f"crashed ({signal.strsignal(-status) if status < 0 else f'exit status {status}'})"


@contextlib.contextmanager
def as_file(model: ModelOrPath) -> Iterator[Path]:
    """A consumer takes a path too, which saves writing a model anew for each run."""
    if not isinstance(model, ir.Model):
        yield Path(model).absolute()
        return
    with tempfile.TemporaryDirectory(prefix="passes-") as folder:
        yield save_model(model, Path(folder, "model.onnx"))[0]
