"""How many cores this process may use, which in a container is fewer than the host has."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# The files that hold a quota and its period, under cgroups v2 and under v1.
_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def usable_cpus(root: Path = Path("/")) -> int:
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return min([len(os.sched_getaffinity(0)), *map(math.ceil, _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """The CPU limit of this process's control group, and of each one above it."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            for controller in _QUOTA_FILES.keys() & controllers.split(","):
                for level in (group, *group.parents):
                    folder = root / "sys/fs/cgroup" / controller / level
                    with suppress(OSError):
                        texts = [(folder / name).read_text() for name in _QUOTA_FILES[controller]]
                        quota, period = " ".join(texts).split()
                        if quota.isdigit():
                            yield int(quota) / int(period)
