"""Plans and compiles all regions of a step side by side, when its first pass is first called.

Otherwise each region would wait in turn for its slowest kernel. A wrong guess of a layout only wastes time.
"""

from concurrent.futures import ThreadPoolExecutor

from torch import fx

from tensorc import _core
from tensorc.torch._region import Region

_THREADS_PER_REGION = 2
"""A region's kernels are compiled on several."""


class Preparer:
    """Serves the passes of one of Dynamo's graphs."""

    def __init__(self) -> None:
        self._workers = _core.cpu_threads() // _THREADS_PER_REGION
        self.is_on = self._workers > 1
        self.waiting: list[Region] = []

    def add(self, partitioned: fx.Graph) -> None:
        if self.is_on:
            self.waiting += (node.meta["region"] for node in partitioned.nodes if "region" in node.meta)

    def start(self) -> None:
        """Not while the graph is being compiled, since fake tensors may be used by only one thread at a time."""
        regions, self.waiting = self.waiting, []
        if len(regions) > 1:
            workers = ThreadPoolExecutor(self._workers, "tensorc")
            for region in regions:
                region.prepare_on(workers)
            workers.shutdown(wait=False)
