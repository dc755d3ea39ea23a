import pytest


@pytest.fixture
def open_page(browser):
    """Open a saved page. It must raise nothing, log nothing and fetch nothing else."""
    contexts, unexpected_events = [], []

    def dismiss_dialog(dialog):
        unexpected_events.append(dialog)
        dialog.dismiss()

    def load_page(path, width=1400, height=900, **options):
        def check_request(request):
            if request.url != path.as_uri():
                unexpected_events.append(request.url)

        viewport = {"width": width, "height": height}
        contexts.append(browser.new_context(viewport=viewport, offline=True, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", unexpected_events.append)
        page.on("console", unexpected_events.append)
        page.on("dialog", dismiss_dialog)
        page.on("request", check_request)
        page.goto(path.as_uri())
        return page

    yield load_page
    for context in contexts:
        context.close()
    assert not unexpected_events


@pytest.fixture
def write_page(cli, write_spec):
    def write_html(spec_text, *options):
        spec_path = write_spec(spec_text)
        page_path = spec_path.with_suffix(".html")
        result = cli("report", spec_path, "--brief", "--html", page_path, *options)
        assert result.status == 0, result.err
        return page_path

    return write_html


@pytest.fixture
def open_spec(open_page, write_page):
    """Open the page for a spec's text."""
    return lambda spec_text, **options: open_page(write_page(spec_text), **options)
