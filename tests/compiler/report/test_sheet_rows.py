"""The navigator, on a table whose rows are in a workbook."""

import openpyxl
from playwright.sync_api import expect


def test_a_leaf_shows_its_row_of_the_sheet(open_spec, tmp_path):
    book = openpyxl.Workbook()
    for row in ["Age", "Price"], ["under 6", "free"], ["6+", "full"]:
        book.active.append(row)
    book.save(path := tmp_path / "prices.xlsx")
    page = open_spec(f"""
table ticket:
    input age: int
    output price: one of free, full
    rows "{path.as_posix()}"
""")
    page.locator(".card .text").get_by_text("full").click()
    expect(page.locator("#source-heading")).to_have_text("Source row: prices.xlsx")
    expect(page.locator("#rows .highlighted th")).to_have_text("Sheet!A3:B3")
    expect(page.locator("#rows .highlighted td")).to_have_text([">= 6", "full"])
