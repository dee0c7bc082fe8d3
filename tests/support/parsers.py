"""Stand-ins for parsers, in a module that an isolated child can import."""

import os
import signal

import psutil

from app.platform.errors import UnknownFormat


def echo(value, limits):
    return value, limits.max_rows, os.getpid()


def warm_process(limits):
    return psutil.Process(os.getppid()).ppid()


def fail(failure, limits):
    limits.check("rows", 4 * (failure == "limit"))
    if failure == "format":
        raise UnknownFormat("Not a table.")
    if failure == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if failure == "memory":
        return len(bytearray(2**29))
    while failure == "loop":
        pass
    raise KeyError
