"""A digest of a module's source and of its transitive imports.

Imports are found in the source text, because an imported constant does not record its
module. Regular expressions are used because parsing would slow every start.
"""

import functools
import hashlib
import os
import re
import site
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import accumulate, chain

_PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_IMPORT = re.compile(r"import\b\s*(\((?:#.*|[^)])*|(?:\\\r?\n|[^\n#;])*)")
_IMPORT_PREFIX = re.compile(r"(?:^|[:;])\s*(?:from\s*(\.*)\s*([\w.]*)[\s\\]*)?$")
_IMPORTED_NAME = re.compile(r"([\w.]+)(?:\s+as\s+\w+)?")


@functools.cache
def compute_source_digest(path: str, source: bytes) -> bytes:
    """Return the digest of `source`, the content of `path`, and of its imports."""
    digests: dict[str, bytes] = {}
    # The compiler options and intrinsics affect every kernel.
    pending = [
        *_find_module_files(_PACKAGE_DIRECTORY, "runtime.jit.decorators"),
        *_find_module_files(_PACKAGE_DIRECTORY, "runtime.jit.instructions"),
    ]
    pending += _iter_imported_files(path, source)
    while pending:
        if (file := pending.pop()) not in digests:
            digests[file], imports = _hash_file(file)
            pending += imports
    return hashlib.sha256(source + b"".join(digests.values())).digest()


@functools.cache
def _hash_file(path: str) -> tuple[bytes, list[str]]:
    is_installed = not _is_package_file(path) and path.startswith(
        (*site.getsitepackages(), site.getusersitepackages())
    )
    if is_installed or not path.endswith(".py"):
        # Too slow to hash at each start, and reinstalling changes the mtime.
        return str(os.path.getmtime(path)).encode(), []
    with open(path, "rb") as file:
        source = file.read()
    return hashlib.sha256(source).digest(), list(_iter_imported_files(path, source))


def _is_package_file(path: str) -> bool:
    return path.startswith(_PACKAGE_DIRECTORY + os.sep)


def _iter_imported_files(path: str, source: bytes) -> Iterator[str]:
    text = source.decode(errors="replace").removeprefix("\ufeff")
    for match in _IMPORT.finditer(text):
        line = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
        if not (prefix_match := _IMPORT_PREFIX.search(line)):
            continue
        dots, origin = prefix_match.groups()
        names = _IMPORTED_NAME.findall(match[1])
        if origin is None:  # `import a.b` also imports a
            dotted_prefixes = (
                accumulate(name.split("."), "{}.{}".format) for name in names
            )
            modules = list(chain(*dotted_prefixes))
        else:
            modules = [origin, *(f"{origin}.{name}" for name in names)]
        for module in modules:
            top_package, _, submodule = module.partition(".")
            if dots:
                parent_steps = [os.pardir] * len(dots)
                yield from _find_module_files(
                    os.path.normpath(os.path.join(path, *parent_steps)), module
                )
            elif top_package == "treewright":
                yield from _find_module_files(_PACKAGE_DIRECTORY, submodule)
            elif (
                not _is_package_file(path)
                and top_package not in sys.stdlib_module_names
            ):
                yield from _iter_external_files(top_package, submodule)


@functools.cache
def _find_module_files(directory: str, module: str) -> list[str]:
    """Return the files that could define the dotted `module` under `directory`."""
    parent, _, name = module.rpartition(".")
    if name and not _is_package_directory(directory, parent):
        return []
    stem = os.path.join(directory, *filter(None, module.split(".")))
    return list(filter(os.path.isfile, (f"{stem}.py", f"{stem}{os.sep}__init__.py")))


@functools.cache
def _is_package_directory(directory: str, module: str) -> bool:
    return os.path.isdir(os.path.join(directory, *module.split(".")))


def _iter_external_files(top_package: str, submodule: str) -> Iterator[str]:
    try:
        spec = find_spec(top_package)  # does not import the package
    except ImportError, ValueError:
        return
    if spec is None:
        return
    for directory in spec.submodule_search_locations or ():
        yield from _find_module_files(directory, submodule)
    if spec.origin and spec.submodule_search_locations is None:
        yield from filter(os.path.isfile, [spec.origin])
