"""Surveyed threads, and what watching them showed, made by hand."""

from types import SimpleNamespace

from gdbext.linux import sleeps
from gdbext.linux.open_files import OpenFile
from gdbext.linux.process_facts import ProcessFacts
from gdbext.linux.sleeps import Sleep
from gdbext.stacks.frames import OWN, Place
from gdbext.waits import calls
from gdbext.waits.calls import Wait
from gdbext.waits.held_locks import LockState
from gdbext.waits.progress import Progress
from gdbext.waits.threads import Lock, SurveyedThread

IDLE, RUNS = Wait(calls.IDLE, "poll", sleep=Sleep("poll", sleeps.POLL)), Wait(calls.RUNNING)


def thread(tid, wait=IDLE, function=None):
    place = Place(function or f"work{tid}", "daemon.c", 10, "daemon", 0x1000 + tid, OWN)
    stack = SimpleNamespace(tid=tid, thread=SimpleNamespace(name=""), places=[place], own_place=place)
    return SurveyedThread(stack, wait)


def mutex(name, owner, is_alive=True):
    return Lock(name, 0x100 * owner, LockState(owner, True, 0), [owner] * is_alive, [], False, False)


def waiter(tid, lock):
    made = thread(tid, Wait(calls.MUTEX, "pthread_mutex_lock", lock.address))
    made.lock = lock
    lock.waiters.append(tid)
    return made


def by_tid(*threads):
    return {each.tid: each for each in threads}


def facts(children=(), open_files=(), pipe_ends=()):
    return ProcessFacts(
        7, "host", "", 0, 0, 0, 0, 0, 0, 0, {}, [], list(children), list(open_files), list(pipe_ends)
    )


def pipe(descriptor, inode, flags):
    return OpenFile(descriptor, f"pipe:[{inode}]", "pipe", 0, inode, 0, 0.0, 0, flags, False, None)


def watched(stuck=(), spinning=(), uninterruptible=(), is_stopped=False):
    levels = dict.fromkeys(spinning, 0)
    return Progress(5.0, 50, facts(), set(stuck), levels, {}, {}, set(uninterruptible), is_stopped)
