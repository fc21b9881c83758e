"""The project's handle on its worker, a process that encodes, refits and chooses.

In a thread, a fit would hold up the page, and would share Pyro's handlers with the user's own code.
"""

import json
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any

import cloudpickle

from .._project_file import ProjectFile

Status = dict[str, Any]
_PRIORITY = 15


class Learner:
    """Each line that the worker writes updates the status. It starts when it is first asked for something."""

    def __init__(self, file: ProjectFile, options: Mapping[str, Any]) -> None:
        # They go down a pipe to our own process, and may hold a prior that a notebook defined.
        self._file, self._options = file, cloudpickle.dumps(dict(options))
        self._news = threading.Condition()
        self._process: subprocess.Popen[bytes] | None = None
        self.status: Status = {}

    def ask(self, **request: Any) -> Status:
        """Have the worker look at the file again, and give its status so far. See the worker for requests."""
        with self._news:
            if self._process is None or (self._process.poll() is not None and "ended" not in self.status):
                self._start()
            assert self._process is not None and self._process.stdin is not None
            with suppress(OSError, ValueError):  # the listener reports its end
                self._process.stdin.write(json.dumps(request).encode() + b"\n")
                self._process.stdin.flush()
            return dict(self.status)

    def nudge(self) -> None:
        """As :meth:`ask`, but only if the worker is running."""
        if self._process is not None and self._process.poll() is None:
            self.ask()

    def wait(self, is_ready: Callable[[Status], bool], **request: Any) -> Status:
        while not is_ready(status := self.ask(**request)):
            if "error" in status:
                self.stop()  # so that the next call tries afresh
                raise ValueError(f"The project's model failed: {status['error']}")
            with self._news:
                self._news.wait_for(lambda: is_ready(self.status) or "error" in self.status, timeout=10)
        return status

    def stop(self) -> None:
        with self._news:
            if self._process is not None:
                self._end()
            self._process, self.status = None, {}

    def _start(self) -> None:
        self.stop()
        process = self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.worker", self._file.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            process_group=0 if os.name == "posix" else None,  # Ctrl-C is not for it; it ends with its input
        )
        with suppress(AttributeError, OSError):  # the page goes first, where the system has priorities
            os.setpriority(os.PRIO_PROCESS, process.pid, _PRIORITY)
        self._end = weakref.finalize(self, _end, process)
        self.ask(options=self._options.hex())
        listening = process.stdout, process.wait, self._file, self.status, self._news
        threading.Thread(target=_listen, args=listening, daemon=True).start()


def _listen(
    lines: IO[bytes], wait: Callable[[], int], file: ProjectFile, status: Status, news: threading.Condition
) -> None:
    """It holds no reference to the learner, whose end must end the worker."""
    with lines:
        for line in (line for line in lines if line.endswith(b"\n")):
            if score := (update := json.loads(line)).get("score"):
                with suppress(OSError, ValueError):  # the next decision will say what is wrong with the file
                    file.add_score(score)
            with news:
                status.update(update)
                if not status.get("error"):
                    status.pop("error", None)
                news.notify_all()
    code = wait()
    with news:
        if code:
            status["ended"] = status.setdefault("error", f"Its process ended with the status {code}.")
        news.notify_all()


def _end(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError):
        process.stdin.close()  # type: ignore[union-attr]
    process.wait()
