"""The key under which two spellings of a category are equal.

Generated classifier modules copy `fold_spelling`, so it uses only the standard library.
"""

from re import sub
from unicodedata import normalize


def fold_spelling(text: str) -> str:
    folded = normalize("NFKC", text).casefold().strip().removesuffix(".")
    return sub(r"(?<=\w)[\s_-]+(?=\w)", " ", folded)
