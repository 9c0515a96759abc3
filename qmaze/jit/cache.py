"""The on-disk cache of machine code. A variant is a kernel compiled for one type signature."""

import functools
import hashlib
import math
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import llvmlite
import numba
import numpy as np
import platformdirs
from filelock import FileLock

# Numba settings that vary between processes and do not affect the machine code.
RUNTIME_OPTIONS = {"CACHE_DIR", "NUMBA_NUM_THREADS", "NUMBA_DEFAULT_NUM_THREADS"}


@contextmanager
def use_cache_entry(variant_name: str) -> Iterator[None]:
    """Point Numba's cache at the directory for `variant_name`, and hold that directory's lock.

    Numba lists all variants of a function in one index file. A directory per variant lets
    different variants compile concurrently, and limits corruption to one variant.

    Raises:
        OSError: If the cache cannot be written or locked.
    """
    directory = get_variant_directory(variant_name)
    code_directory, checksum_path = directory / "code", directory / "checksum"
    directory.mkdir(parents=True, exist_ok=True)
    # Among concurrent processes, one compiles and the others then load the cached result.
    with FileLock(directory / "lock"):
        # Numba would execute corrupt machine code, so discard files that fail the checksum.
        checksum_path.touch()
        if checksum_path.read_bytes() != compute_checksum(code_directory):
            shutil.rmtree(code_directory, ignore_errors=True)
        code_directory.mkdir(exist_ok=True)
        previous_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(code_directory)
        try:
            yield
        finally:
            numba.config.CACHE_DIR = previous_directory
        checksum_path.write_bytes(compute_checksum(code_directory))


def has_cached_code(variant_name: str) -> bool:
    """Return whether machine code, not yet checked for corruption, exists for `variant_name`."""
    return any(get_variant_directory(variant_name).rglob("*.nbc"))


def add_interpreted_seconds(variant_name: str, seconds: float) -> float:
    """Add `seconds` to the time that all processes have interpreted `variant_name`.

    Returns:
        The new total, or infinity if it cannot be stored. A concurrent update or a kill may lose
        part of the total, which only postpones compilation.
    """
    path = get_variant_directory(variant_name) / "interpreted_seconds"
    with suppress(OSError, ValueError):
        seconds += float(path.read_text())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(repr(seconds))
    except OSError:
        return math.inf
    return seconds


def get_variant_directory(variant_name: str) -> Path:
    return get_cache_directory() / hash_files([], variant_name)


def compute_checksum(code_directory: Path) -> bytes:
    """Return a digest of Numba's index and data files in `code_directory`."""
    return hash_files(code_directory.rglob("*.nb?")).encode()


def get_cache_directory() -> Path:
    """Return the cache directory for the current sources, under `QMAZE_CACHE` if set."""
    root = Path(os.environ.get("QMAZE_CACHE") or platformdirs.user_cache_dir("qmaze"))
    return root / hash_package_sources()


@functools.cache
def hash_package_sources() -> str:
    """Return the cache key: a digest of all source files, versions and compiler options.

    Numba's own key covers neither a helper in another file nor options such as `NUMBA_OPT`.
    """
    options = {
        name: value
        for name, value in sorted(vars(numba.config).items())
        if name.isupper() and name not in RUNTIME_OPTIONS
    }
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    paths = Path(__file__).parent.parent.rglob("*.py")
    return hash_files(paths, repr((versions, sys.flags.optimize, options)))


def hash_files(paths: Iterable[Path], salt: str = "") -> str:
    """Return a truncated SHA-256 digest of `salt` and the contents of `paths`."""
    hasher = hashlib.sha256(salt.encode())
    for path in sorted(paths):
        hasher.update(path.read_bytes())
    return hasher.hexdigest()[:16]
