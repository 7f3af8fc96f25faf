"""What this process may use: the least of what the machine, its cgroup and Slurm allow."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def _settings(name: str, controller: str = "") -> Iterator[list[str]]:
    """A cgroup file's words, for this process's group and each above it. Version 1 has a tree for each controller."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                for group in (Path(path), *Path(path).parents):
                    with suppress(OSError):
                        yield (_CGROUPS / controller / group.relative_to("/") / name).read_text().split()


def _variable(name: str) -> list[int]:
    value = os.environ.get(name, "")
    return [int(value)] if value.isdecimal() and int(value) else []


def available_threads() -> int:
    limits = [os.process_cpu_count() or 1]
    older = zip(_settings("cpu.cfs_quota_us", "cpu"), _settings("cpu.cfs_period_us", "cpu"), strict=False)
    for quota, period in (*_settings("cpu.max"), *(a + b for a, b in older)):
        if quota.isdecimal():
            limits.append(math.ceil(int(quota) / int(period)))
    return min(limits + _variable("SLURM_CPUS_PER_TASK") + _variable("OMP_NUM_THREADS"))


def available_memory() -> int:
    """In bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**62]
    files = (*_settings("memory.max"), *_settings("memory.limit_in_bytes", "memory"))
    limits += [int(words[0]) for words in files if words[0].isdecimal()]
    cpus = _variable("SLURM_CPUS_ON_NODE") or [1]
    slurm = _variable("SLURM_MEM_PER_NODE") + [each * cpus[0] for each in _variable("SLURM_MEM_PER_CPU")]
    return min(limits + [megabytes << 20 for megabytes in slurm])


def size_text(size: float) -> str:
    power = min(5, max(0, int(math.log(max(size, 1), 1024))))
    return f"{size / 1024**power:,.1f} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"
