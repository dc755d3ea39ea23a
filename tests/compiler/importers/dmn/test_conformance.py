"""Models of the DMN Technology Compatibility Kit, through `import` and `compile`."""

import datetime
import inspect
import re
from decimal import Decimal
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from tests.helpers import assert_clean
from treewright.compiler.importers.drafts.draft import to_snake_case


def parse_duration(text):
    """Return hours as a timedelta, and months as an int."""
    count = int(re.fullmatch(r"PT(\d+)H|P(\d+)M", text).expand(r"\1\2"))
    return datetime.timedelta(hours=count) if "T" in text else count


XSI = "{http://www.w3.org/2001/XMLSchema-instance}"
READERS = {
    "decimal": Decimal,
    "double": Decimal,
    "boolean": "true".__eq__,
    "string": str,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "dateTime": datetime.datetime.fromisoformat,
    "duration": parse_duration,
}


def parse_value(node):
    if (items := node.find("{*}list")) is not None:
        return tuple(map(parse_value, items))
    if components := node.findall("{*}component"):
        return SimpleNamespace(parse_named_values(components))
    value = node.find("{*}value")
    if value.get(f"{XSI}nil"):
        return None
    return READERS[value.get(f"{XSI}type").removeprefix("xsd:")](value.text or "")


def parse_named_values(nodes):
    return {to_snake_case(node.get("name")): parse_value(node) for node in nodes}


def to_expected_result(value):
    """Return `value` with a dict of outputs, one for each leaf, for each structure."""
    if isinstance(value, Decimal):  # the kit prints a double's digits
        return pytest.approx(value, rel=Decimal("1e-12"))
    if isinstance(value, tuple):
        return tuple(map(to_expected_result, value))
    if not isinstance(value, SimpleNamespace):
        return value
    outputs = {}
    for name, component in vars(value).items():
        if isinstance(result := to_expected_result(component), dict):
            outputs |= {f"{name}_{key}": leaf for key, leaf in result.items()}
        else:
            outputs[name] = result
    return outputs


def to_builtin_types(result):
    if hasattr(result, "_asdict"):
        return result._asdict()
    return tuple(map(to_builtin_types, result)) if isinstance(result, tuple) else result


def check_case(module, case):
    inputs = parse_named_values(case.findall("{*}inputNode"))
    for result in case.findall("{*}resultNode"):
        function = getattr(module, to_snake_case(result.get("name")))
        actual = function(
            *(inputs[name] for name in inspect.signature(function).parameters)
        )
        expected = to_expected_result(parse_value(result.find("{*}expected")))
        assert to_builtin_types(actual) == expected, result.get("name")


@pytest.mark.parametrize(
    ("directory", "count"), [("dmn", 51), ("dmn-models", 15), ("dmn-level3", 36)]
)
def test_every_case_passes(corpus, cli, import_spec, tmp_path, directory, count):
    passed_count, texts = 0, []
    for cases in sorted(corpus.glob(f"{directory}/*/*.xml")):
        model = cases.with_name(f"{cases.parent.name}.dmn")
        spec = tmp_path / f"{to_snake_case(model.stem)}.tw"
        assert cli("import", model, "-o", spec).status == 0
        left_out = re.findall("# Left out (.*)", spec.read_text())
        assert all(cause.endswith("it has no logic") for cause in left_out)
        module = import_spec(spec)
        texts.append(spec.with_suffix(".py").read_text())
        for case in ElementTree.parse(cases).findall("{*}testCase"):
            check_case(module, case)
            passed_count += 1
    assert passed_count == count
    if directory == "dmn-models":
        assert_clean(*texts)
