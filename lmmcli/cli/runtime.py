"""Process-wide settings that a command may make and a library must not. They precede the import of numpy."""

import ctypes
import importlib.util
import os
import sys

lazy import numpy

_MMAP_THRESHOLD, _TRIM_THRESHOLD, _ARENA_MAX = -3, -1, -8  # glibc's mallopt parameters


def configure(threads: int, forced: bool) -> None:
    """numpy, scipy and CHOLMOD each bring a BLAS, which reads the environment when it loads."""
    if "numpy" in sys.modules:
        return
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        if forced or name not in os.environ:
            os.environ[name] = str(threads)
    os.environ.setdefault(
        "OPENBLAS_THREAD_TIMEOUT", "22"
    )  # an idle pool soon sleeps, and leaves the cores to the others
    os.environ.setdefault("OMP_THREAD_LIMIT", str(threads if threads >= 4 else 1))  # CHOLMOD asks for four threads
    _reuse_freed_memory(threads)
    _defer_numpy_tools()


def _reuse_freed_memory(threads: int) -> None:
    """Arrays of up to 32 MiB take pages that numpy or Arrow's readers have freed, instead of faulting in new ones."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_MMAP_THRESHOLD, 32 << 20)
        mallopt(_TRIM_THRESHOLD, 256 << 20)
        mallopt(_ARENA_MAX, (threads + 3) // 4)  # pages do not pass between arenas, but threads wait for a shared one
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def _defer_numpy_tools() -> None:
    """scipy touches every name in numpy, which would load these unused parts: a quarter of its own import time."""
    for name in ("f2py", "testing"):
        if (spec := importlib.util.find_spec(f"numpy.{name}")) and spec.loader and spec.name not in sys.modules:
            spec.loader = importlib.util.LazyLoader(spec.loader)
            sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            setattr(numpy, name, module)
