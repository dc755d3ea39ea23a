"""What `compile`, `fmt` and `sql` print about the files that they keep current."""

from pathlib import Path

from treewright.runtime.io.display import escape_control_characters


def print_diff(path: Path, old_text: str, new_text: str, new_label: str) -> None:
    from difflib import unified_diff

    old, new = old_text.splitlines(), new_text.splitlines()
    for line in unified_diff(old, new, str(path), f"{path} ({new_label})", lineterm=""):
        print("\t".join(map(escape_control_characters, line.split("\t"))))


def format_stale_status(path: Path, existing_text: str | None) -> str:
    return f"{path} is {'missing' if existing_text is None else 'stale'}"


def write_and_report(path: Path, text: str) -> bool:
    """Write the generated file `path` unless it holds `text`; return True if written."""
    from treewright.compiler.generated_files import write_module

    was_written = write_module(path, text)
    print(f"wrote {path}" if was_written else f"{path} is up to date")
    return was_written
