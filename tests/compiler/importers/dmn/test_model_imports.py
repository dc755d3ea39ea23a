"""Models that import other models, and decision services."""

from types import SimpleNamespace

import pytest

from tests.compiler.importers.dmn.dmn_text import (
    make_data,
    make_formula,
    make_item,
    make_knowledge,
    make_table,
    write_model,
)
from treewright.compiler.importers.importing import import_file

FEE_RULES = [["< 18", "0"], [">= 18", "10"]]
FEE_TABLE = make_table({"p.age": "number"}, {"": "number"}, FEE_RULES)
SERVICE = (
    '<decisionService name="Pricing"><outputDecision href="#Total"/>'
    '<inputData href="#rate"/></decisionService>'
)
COMMON = [
    make_item("tPerson", {"age": "number"}),
    make_knowledge("fee if due", {"p": "tPerson"}, FEE_TABLE),
    make_data("rate", "number").replace("<inputData", '<inputData id="rate"'),
    make_formula("Base", "rate * 2"),
    make_formula("Total", "Base + 1", ["Base"]),
    SERVICE,
]
MAIN = [
    make_item("tPerson", {"age": "number", "name": "string"}),
    make_data("Buyer", "lib.tPerson"),
    make_data("Seller", "tPerson"),
    make_data("rate", "number"),
    make_formula("Fees", "lib.fee if due(Buyer) + lib.fee if due(Seller)"),
    make_formula("Total", "lib.Total * rate + lib.rate"),
    make_formula("Quote", "lib.Pricing(rate + 1)"),
]


def write_named_model(path, *elements, namespace=None):
    path.parent.mkdir(exist_ok=True)
    return write_model(path, *elements, namespace=namespace or f"urn:{path.stem}")


def make_import(stem, location="", name="lib"):
    return f'<import name="{name}" namespace="urn:{stem}" locationURI="{location}"/>'


@pytest.fixture
def shop_model(tmp_path):
    write_named_model(tmp_path / "common.dmn", *COMMON)
    return write_named_model(tmp_path / "shop.dmn", make_import("common"), *MAIN)


def test_an_imported_model_becomes_an_imported_spec(shop_model, cli, import_spec):
    assert cli("import", shop_model).status == 0
    spec = shop_model.with_suffix(".tw")
    assert (
        "from common import Person as CommonPerson, total as common_total, fee_if_due"
        in spec.read_text()
    )
    shop = import_spec(spec)
    buyer, seller = SimpleNamespace(age=30), SimpleNamespace(age=3, name="a")
    assert shop.fees(buyer=buyer, seller=seller) == 10
    assert shop.fees(buyer=None, seller=seller) is None
    assert shop.total(lib_rate=3, rate=10) == 73
    assert shop.quote(rate=3) == 9
    standalone_text = import_file(spec.with_name("common.dmn")).text
    assert spec.with_name("common.tw").read_text() == standalone_text


def test_an_import_with_no_name_needs_no_prefix(tmp_path, cli, import_spec):
    write_named_model(tmp_path / "common.dmn", *COMMON)
    main = write_named_model(
        tmp_path / "shop.dmn",
        make_import("common", name=""),
        make_data("Buyer", "tPerson"),
        make_formula("Due", "fee if due(Buyer) + Total + rate"),
    )
    assert cli("import", main).status == 0
    due = import_spec(main.with_suffix(".tw")).due
    assert due(buyer=SimpleNamespace(age=30), rate=3) == 20


def test_no_spec_is_written_if_one_cannot_be(shop_model, cli, tmp_path):
    edited = tmp_path / "common.tw"
    edited.write_text("# mine\n")
    assert "common.tw: this file exists" in cli("import", shop_model).err
    (tmp_path / "shop.tw").mkdir()
    assert cli("import", shop_model, "--force").status != 0
    library = tmp_path / "common.dmn"
    assert "is an input" in cli("import", shop_model, "-o", library, "--force").err
    assert edited.read_text() == "# mine\n"
    names = {path.name for path in tmp_path.rglob("*")}
    assert names == {"common.dmn", "common.tw", "shop.dmn", "shop.tw"}


@pytest.mark.parametrize(
    ("library", "location", "expected_name"),
    [
        ("my lib/types.dmn", "../my%20lib/types.dmn", "types_.tw"),
        ("base.dmn", "moved/base.dmn", "base.tw"),
        ("lib/Shop.dmn", "../lib/Shop.dmn", "Shop_.tw"),
    ],
)
def test_a_model_is_found_by_its_namespace(tmp_path, library, location, expected_name):
    write_named_model(tmp_path / library, *COMMON, namespace="urn:common")
    write_named_model(tmp_path / "app/other.dmn", *COMMON)
    main = write_named_model(
        tmp_path / "app/shop.dmn", make_import("common", location), *MAIN
    )
    result = import_file(main)
    assert [*result.imported_specs] == [tmp_path / "app" / expected_name]
    assert "Left out" not in result.text
    assert not [d for d in result.diagnostics if d.severity == "error"]


def test_an_import_that_fails_blocks_only_what_needs_it(tmp_path, caplog):
    for name in "copy", "original":
        write_named_model(tmp_path / f"{name}.dmn", *COMMON, namespace="urn:twice")
    write_named_model(
        tmp_path / "loop.dmn", make_import("main"), make_formula("a", "lib.b")
    )
    imports = {"twice": "twice.Base", "absent": "absent.Base", "loop": "loop.a"}
    main = write_named_model(
        tmp_path / "main.dmn",
        *(make_import(name, name=name) for name in imports),
        *(make_formula(f"use {name}", text) for name, text in imports.items()),
        make_formula("b", "1"),
    )
    result = import_file(main)
    assert result.text.count("table ") == 1
    assert not result.imported_specs
    assert "copy.dmn and original.dmn both have the namespace" in caplog.text
    assert "no .dmn file has the namespace `urn:absent`" in caplog.text
    assert "main.dmn is in a cycle of imports" in caplog.text
