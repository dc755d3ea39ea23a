"""The model of one classifier of a spec."""

from pathlib import Path

from treewright.compiler.check.classifiers import Classifier
from treewright.compiler.check.scope import normalize_identifier
from treewright.compiler.pipeline import parse_scope, read_spec
from treewright.compiler.syntax.diagnostics import Diagnostics, Source, join_phrases
from treewright.runtime.errors import DataError
from treewright.runtime.model.tree import TreeModel


def load_classifier(path: Path, name: str | None) -> TreeModel | None:
    """Return the model of the classifier `name`, or None if there is no such classifier.

    Without a `name`, it is the only classifier of a spec that has no table.
    """
    diagnostics = Diagnostics(Source(read_spec(path), str(path)), needs_warnings=False)
    scope = parse_scope(diagnostics, path.parent)
    candidates = [
        declaration
        for key, declaration in scope.declarations.items()
        if declaration.kind in ("table", "classifier")
        and (name is None or key == normalize_identifier(name))
    ]
    if {declaration.kind for declaration in candidates} != {"classifier"}:
        return None
    if len(candidates) > 1:
        names = join_phrases([declaration.name.text for declaration in candidates])
        raise DataError(f"{path}: name one classifier, as with --only; it has {names}")
    classifier = scope.check_declaration(candidates[0].name)
    diagnostics.raise_on_errors()
    assert isinstance(classifier, Classifier)
    return classifier.training_result[0]
