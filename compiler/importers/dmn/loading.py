"""Reads a DMN file, and the files of the models that it imports."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from treewright.compiler.importers.dmn.model import Model
from treewright.compiler.importers.drafts.cells import (
    UnsupportedError,
    collapse_whitespace,
    quote_text,
)
from treewright.compiler.importers.drafts.draft import check_file_size
from treewright.compiler.ir.identifiers import make_identifier
from treewright.runtime.errors import TreewrightError

MAX_IMPORT_DEPTH = 50


class ModelLoader:
    """`force_naive` is as for `Model`. `root_module` names the spec of the first model."""

    def __init__(self, root_module: str, force_naive: bool) -> None:
        self.models: dict[Path, Model] = {}  # by real path, each after its imports
        self._force_naive = force_naive
        self._roots: dict[Path, Element] = {}
        self._stack: list[Path] = []
        self._root_module = root_module
        # Casefolded, as some file systems do. Python would import its own modules.
        self._taken_modules = {root_module.casefold(), *sys.stdlib_module_names}

    def load_model(self, path: Path) -> Model:
        real_path = path.resolve()
        if real_path in self.models:
            return self.models[real_path]
        if real_path in self._stack:
            raise UnsupportedError(f"{path.name} is in a cycle of imports")
        if len(self._stack) == MAX_IMPORT_DEPTH:
            raise UnsupportedError(f"imports nest over {MAX_IMPORT_DEPTH} deep")
        root = self._read_root(path)
        module = self._allocate_module(path) if self._stack else self._root_module
        imports = []
        self._stack.append(real_path)
        for element in root.findall("import"):
            model: Model | str
            try:
                model = self.load_model(self._find_imported_file(element, real_path))
            except TreewrightError as error:  # it matters only to logic that needs it
                model = str(error)
            imports.append((collapse_whitespace(element.get("name", "")), model))
        self._stack.pop()
        self.models[real_path] = Model(path, root, module, imports, self._force_naive)
        return self.models[real_path]

    def _allocate_module(self, path: Path) -> str:
        module = make_identifier(path.stem)
        while module.casefold() in self._taken_modules:
            module += "_"
        self._taken_modules.add(module.casefold())
        return module

    def _find_imported_file(self, element: Element, importer: Path) -> Path:
        """Return the model that has the namespace of the import `element`.

        Engines go by the namespace alone, so editors leave `locationURI` empty or stale.
        """
        namespace = element.get("namespace", "")
        if "dmn" not in element.get("importType", "dmn").lower():
            raise UnsupportedError(f"{quote_text(namespace)} is not a DMN model")
        location = urlsplit(element.get("locationURI", ""))
        if not location.scheme and not location.netloc:
            path = importer.parent / unquote(location.path)
            if self._has_namespace(path, namespace):
                return path.resolve()
        for directory in importer.parents:
            if paths := [*self._iter_models(directory, namespace)]:
                if len(paths) > 1:
                    raise UnsupportedError(
                        f"{paths[0].name} and {paths[1].name} both have the namespace "
                        f"{quote_text(namespace)}; set the import's `locationURI`"
                    )
                return paths[0]
        raise UnsupportedError(
            f"no .dmn file has the namespace {quote_text(namespace)}, at the import's "
            f"`locationURI`, beside {importer.name} or in a directory above it"
        )

    def _iter_models(self, directory: Path, namespace: str) -> Iterator[Path]:
        for path in sorted(directory.glob("*.dmn")):
            with contextlib.suppress(TreewrightError):
                if self._has_namespace(path, namespace):
                    yield path

    def _has_namespace(self, path: Path, namespace: str) -> bool:
        return path.is_file() and self._read_root(path).get("namespace") == namespace

    def _read_root(self, path: Path) -> Element:
        if path not in self._roots:
            self._roots[path] = _parse_xml(path)
        return self._roots[path]


def _parse_xml(path: Path) -> Element:
    try:
        check_file_size(path)
        root: Element = ElementTree.parse(path).getroot()
    except OSError as error:
        raise TreewrightError(f"{path}: cannot read: {error.strerror}") from None
    except DefusedXmlException:
        raise TreewrightError(
            f"{path}: this file defines XML entities, which are never expanded; "
            "remove its DOCTYPE"
        ) from None
    except (ParseError, LookupError, ValueError) as error:  # the last two: its encoding
        raise TreewrightError(f"{path}: this is not well-formed XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "definitions":
        raise TreewrightError(
            f"{path}: this is not DMN: it starts with {quote_text(root.tag)}"
        )
    return root
