"""Runs experiments on the runtime, several at a time, and remembers every verdict."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import queue
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from passes.consumers import Consumer, ConsumerError, Execution, Feeds
from passes.consumers.catalog import own_function
from passes.errors import UsageError
from passes.probing.experiments import RIGHT, Experiment, Verdict, side_by_side

_SLOW_SECONDS, _TIMED_RUNS, _AT_ONCE = 0.2, 5, 12
"""A runtime that takes this long over a tiny model gets several in one."""


class Laboratory:
    """`journal` is a file of the verdicts so far, from which an interrupted probe resumes."""

    def __init__(self, consumer: str, *, jobs: int, seconds: float, journal: Path) -> None:
        self.runtime = ""
        """Its name and version, once it has run something."""
        self.jobs, self._seconds, self._durations = jobs, seconds, list[float]()
        self._stack, self._lock = contextlib.ExitStack(), threading.Lock()
        self._subjects, self._references = self._pool(consumer), self._pool("cpu")
        self._folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="passes-")))
        self._numbers = itertools.count()
        own = own_function(consumer)
        self._identity = hashlib.sha256(
            consumer.encode() + (own.file.read_bytes() if own else b"")
        ).hexdigest()[:16]
        self._verdicts = dict(self._recorded(journal))
        self._journal = self._stack.enter_context(journal.open("a", encoding="utf-8", buffering=1))
        self.threads = ThreadPoolExecutor(jobs)
        self._stack.callback(self.threads.shutdown, wait=False, cancel_futures=True)

    def __enter__(self) -> Laboratory:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self) -> None:
        """Raises UsageError for a consumer that cannot be imported."""
        self._subjects.put(first := self._subjects.get())
        try:
            first.start()
        except ConsumerError as error:
            raise UsageError(str(error)) from None

    def _pool(self, name: str) -> queue.SimpleQueue[Consumer]:
        pool = queue.SimpleQueue[Consumer]()
        for _ in range(self.jobs):
            pool.put(self._stack.enter_context(contextlib.closing(Consumer(name, self._seconds))))
        return pool

    def _recorded(self, journal: Path) -> Iterator[tuple[str, Verdict]]:
        for line in (
            journal.read_text(encoding="utf-8", errors="replace").splitlines() if journal.exists() else ()
        ):
            with contextlib.suppress(ValueError, TypeError):  # The last line may have been cut short.
                identity, key, word, detail = json.loads(line)
                if identity == self._identity:
                    yield key, Verdict(word, detail)

    def _execute(self, pool: queue.SimpleQueue[Consumer], model: onnx.ModelProto, feeds: Feeds) -> Execution:
        # A name of its own, for a runtime that caches by path.
        consumer, path = pool.get(), self._folder / f"{next(self._numbers)}.onnx"
        try:
            path.write_bytes(model.SerializeToString())
            return consumer.execute(path, feeds)
        finally:
            path.unlink()
            pool.put(consumer)

    def reference(self, model: onnx.ModelProto, feeds: Feeds, *, strictly: bool) -> list[np.ndarray] | None:
        """The outputs, if the model runs. ONNX's reference evaluator runs much that is invalid."""
        with contextlib.suppress(ConsumerError):
            done = self._execute(self._references, model, feeds)
            if not strictly or done.runtime.startswith("ONNX Runtime"):
                return list(map(np.asarray, done.outputs))
        return None

    def run(self, experiment: Experiment) -> Verdict:
        """On the runtime, whatever is remembered."""
        started = time.monotonic()
        try:
            done = self._execute(self._subjects, experiment.model, experiment.feeds)
        except ConsumerError as error:
            return Verdict("refused", str(error))
        self.runtime = done.runtime
        if len(self._durations) < _TIMED_RUNS:
            self._durations.append(time.monotonic() - started)
        return experiment.judge(done.outputs)

    def verdict(self, experiment: Experiment) -> Verdict:
        if experiment.key not in self._verdicts:
            self._remember(experiment, self.run(experiment))
        return self._verdicts[experiment.key]

    def verdicts(self, experiments: Sequence[Experiment]) -> list[Verdict]:
        if len(self._durations) >= _TIMED_RUNS and statistics.median(self._durations) > _SLOW_SECONDS:
            fresh = {each.key: each for each in experiments if each.key not in self._verdicts}
            together = [each for each in fresh.values() if not each.has_unread_inputs]
            for start in range(0, len(together), _AT_ONCE):
                self._clear(together[start : start + _AT_ONCE])
        return list(map(self.verdict, experiments))

    def _clear(self, experiments: Sequence[Experiment]) -> None:
        """Finds those that are right. A failure is believed only of a model on its own."""
        if len(experiments) < 3:
            return
        whole, started = side_by_side(experiments), time.monotonic()
        try:
            outputs = iter(self._execute(self._subjects, whole.model, whole.feeds).outputs)
        except ConsumerError:
            if time.monotonic() - started < self._seconds:  # A hang would be waited for in every half.
                self._clear(experiments[: len(experiments) // 2])
                self._clear(experiments[len(experiments) // 2 :])
            return
        for experiment in experiments:
            if experiment.judge(list(itertools.islice(outputs, len(experiment.expected)))).is_right:
                self._remember(experiment, RIGHT)

    def _remember(self, experiment: Experiment, verdict: Verdict) -> None:
        with self._lock:
            self._verdicts[experiment.key] = verdict
            print(json.dumps([self._identity, experiment.key, *verdict]), file=self._journal)
