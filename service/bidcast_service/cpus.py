"""How many CPUs this process may really use."""

import os
from pathlib import Path, PurePosixPath


def usable(root: Path = Path("/")) -> int:
    """The lesser of the CPU affinity and the container's quota. A quota is rounded down: a throttled worker stalls."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min([cores, *_quotas(root)])))


def _quotas(root: Path) -> list[float]:
    """The quota of this process's cgroup and of each one above it. In a container, only the topmost may be there."""
    mount, quotas = root / "sys/fs/cgroup", []
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                limit = _text(mount / level / "cpu.max").split()
            elif "cpu" in controllers.split(","):  # cgroup v1
                limit = [_text(mount / "cpu" / level / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
            else:
                break
            if limit and limit[0].isdigit():
                quotas.append(int(limit[0]) / int(limit[1]))
    return quotas


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
