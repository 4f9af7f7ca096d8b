"""Waiting for the library without the GIL."""

from __future__ import annotations

import select
import sys
import warnings
from typing import TypeVar

from tensorctl import _core
from tensorctl._errors import Note

Result = TypeVar("Result")

# A signal ends a wait at once, unless another thread takes it.
SIGNAL_CHECK_MS = 50
# Cancelled work ends at its next block. After this long it must be stuck, and is left behind.
PATIENCE_MS = 1000


def finish(job: _core.Job[Result]) -> Result:
    """The job's result. Ctrl-C stops it, and its unfinished files are removed."""
    ended = select.poll()
    ended.register(job, select.POLLIN)
    try:
        while not ended.poll(SIGNAL_CHECK_MS):
            pass
    except BaseException:
        job.cancel()
        ended.poll(PATIENCE_MS)
        raise
    result = job.result()
    for note in job.notes():
        warnings.warn(note, Note, stacklevel=frames_to_caller())
    return result


def frames_to_caller() -> int:
    count = 1
    while sys._getframe(count).f_globals.get("__package__") == __package__:
        count += 1
    return count
