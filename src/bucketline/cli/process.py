"""Settings for a process that is ours alone. The library leaves all of these to the program that calls it."""

import ctypes
import gc
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from bucketline.core.registry import has_plugins

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8

_ONLY_IF_PRESENT = ("numpy", "pandas", "pyarrow._azurefs", "pyarrow._gcsfs", "pyarrow._hdfs", "pyarrow._s3fs")
"""Arrow imports these wherever they are installed, which takes longer than importing Arrow. We use none of them."""


def resume_collecting() -> None:
    """What has been loaded so far lasts as long as the process, so it is never searched for garbage."""
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)
    gc.enable()


def reuse_freed_memory() -> None:
    """glibc gives each freed block back to the kernel, and then takes a page fault for every 4 KB of the next."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 8 << 20)
        mallopt(_M_TRIM_THRESHOLD, 32 << 20)
        mallopt(_M_ARENA_MAX, 1)  # Or each thread would keep that much.


def skip_optional_imports() -> None:
    """For a command that calls none of the user's code. A plugin may need anything, so with one nothing is skipped."""
    sys.meta_path[:] = [_NarrowFinder if finder is PathFinder else finder for finder in sys.meta_path]


class _NarrowFinder(PathFinder):
    """They seem not to be installed. Compiled modules would take a None in `sys.modules` for the module itself."""

    @classmethod
    def find_spec(
        cls, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        found = super().find_spec(fullname, path, target)
        return None if found and fullname in _ONLY_IF_PRESENT and not has_plugins() else found
