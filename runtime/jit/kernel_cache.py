"""The disk cache of compiled kernels, in the directories that Numba would choose.

Numba's own cache can load the wrong code: it misses a change in an imported file, and
its index can point to a stale or different kernel after a full disk, Ctrl-C or a race
between processes. It also ignores a read-only directory. Here each signature has one
file, which starts with a checksum of its content and of every source it depends on. On a
mismatch, the kernel is recompiled.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import caching, config, serialize

from treewright.runtime.io.progress import log
from treewright.runtime.jit.object_code import load_object_code, save_object_code
from treewright.runtime.jit.source_digests import compute_source_digest

_CHECKSUM_SIZE = hashlib.sha256().digest_size

# The kernels that this process compiled and could not save.
uncached_kernels: set[str] = set()


class KernelCache:
    """A replacement for a dispatcher's cache.

    It reads each directory in turn, up to the first writable one, where it also saves.
    """

    cache_path = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        # Hash the source now: an upgrade may replace the file before the first call.
        path = function.__code__.co_filename
        try:
            digest = compute_source_digest(path, Path(path).read_bytes())
        except OSError:  # the function has no source file
            self.cache_key = b""
        else:
            self.cache_key = digest + numba.__version__.encode()

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._list_cache_paths(signature, context.codegen()):
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                checksum, content = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
                if checksum == self._compute_checksum(content):
                    stored_signature, code = pickle.loads(content)
                    if stored_signature == signature:  # types can share a name
                        return load_object_code(code, context)
            if _is_writable(path.parent):
                _log_compilation(is_cacheable=True)
                return None
        _log_compilation(is_cacheable=False)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        paths = self._list_cache_paths(signature, compiled.codegen)
        path = next((path for path in paths if _is_writable(path.parent)), None)
        # A dynamic global is an address, which is valid only in this process.
        if path and not compiled.library.has_dynamic_globals:
            code = save_object_code(compiled)
            content = cast(Any, serialize).dumps((signature, code))
            with contextlib.suppress(OSError):  # on a full disk, skip caching
                path.write_bytes(self._compute_checksum(content) + content)
                return
        uncached_kernels.add(self.function.__qualname__)

    def _list_cache_paths(self, signature: Any, codegen: Any) -> list[Path]:
        if not self.cache_key:
            return []
        code = self.function.__code__
        closure = [cell.cell_contents for cell in self.function.__closure__ or ()]
        key = (
            signature,
            codegen.magic_tuple(),
            sys.implementation.cache_tag,
            code.co_qualname,
            code.co_firstlineno,
            closure and cast(Any, serialize).dumps(closure),
        )
        variant = hashlib.sha256(str(key).encode()).hexdigest()[:16]
        name = f"{Path(code.co_filename).stem}.{code.co_name}.{variant}.nbc"
        locators: list[Any] = [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
        if vars(config)["CACHE_DIR"]:
            locators.insert(0, caching.UserProvidedCacheLocator)
        return [
            Path(locator(self.function, code.co_filename).get_cache_path(), name)
            for locator in locators
        ]

    def _compute_checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self.cache_key + content).digest()


def _is_writable(directory: Path) -> bool:
    with contextlib.suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        return os.access(directory, os.W_OK)
    return False


@functools.cache
def _log_compilation(is_cacheable: bool) -> None:
    hint = "set NUMBA_CACHE_DIR to a writable directory to do so only once"
    detail = "later runs start at once" if is_cacheable else hint
    log.warning("treewright: compiling for this machine; %s", detail)
