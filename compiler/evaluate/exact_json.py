"""JSON in which a number keeps its text, so that no decimal passes through a float."""

import json
from typing import Any


class JsonNumber(str):
    """The text of a number, which JSON writes without quotes."""


def parse_json(text: str) -> Any:
    """Raise ValueError unless `text` is JSON in which no object repeats a key."""
    try:
        return json.loads(
            text,
            parse_float=JsonNumber,
            parse_int=JsonNumber,
            parse_constant=JsonNumber,
            object_pairs_hook=_build_object,
        )
    except json.JSONDecodeError as error:
        raise ValueError(
            f"this is not JSON: {error.msg.lower()}, at character {error.pos + 1}"
        ) from None
    except RecursionError:
        raise ValueError("this JSON is nested too deeply") from None


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"a JSON object has the key {key!r} twice")
        result[key] = value
    return result


def format_json(value: Any) -> str:
    """Format a value of the kind that `parse_json` returns."""
    if isinstance(value, dict):
        pairs = (
            f"{format_json(key)}: {format_json(item)}" for key, item in value.items()
        )
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(format_json, value))}]"
    if isinstance(value, JsonNumber):
        return str(value)
    return json.dumps(value, ensure_ascii=False)
