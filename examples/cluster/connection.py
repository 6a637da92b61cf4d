"""Joins a Ray cluster, or starts a local instance that talks to nothing outside this machine."""

import contextlib
import os
import site
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

# The examples need two workers, and room beside them for Ray's own tasks.
LEAST_CPUS = 4


@contextlib.contextmanager
def connected(address: str | None, local_setup: Callable[[], None] | None = None) -> Iterator[None]:
    """Import Ray only inside the block, since it reads its settings when it is imported.

    Each worker of a local instance starts by calling `local_setup`. It must be a function of the
    main script, since the workers cannot import from the script's folder that early.
    """
    with contextlib.ExitStack() as stack:
        if address is None:
            keep_ray_local(Path(stack.enter_context(tempfile.TemporaryDirectory())))

        import ray

        if address is None:
            ray.init(
                "local",
                num_cpus=max(LEAST_CPUS, len(os.sched_getaffinity(0))),
                resources={"TPU": 0},
                include_dashboard=False,
                runtime_env={"worker_process_setup_hook": local_setup} if local_setup else None,
            )
        else:
            ray.init(address)

        stack.callback(ray.shutdown)
        yield


def keep_ray_local(home: Path) -> None:
    if "ray" in sys.modules:
        raise RuntimeError("Ray is already imported, and would listen on every interface")

    # Despite its name, the first binds Ray to loopback on Linux too.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"

    # Even with usage statistics off, Ray asks the clouds' metadata servers where it runs, unless
    # the home folder has this file. It would ask about TPUs too, if it were not told of none.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    os.environ["PYTHONUSERBASE"] = site.getuserbase()
    os.environ["HOME"] = str(home)
