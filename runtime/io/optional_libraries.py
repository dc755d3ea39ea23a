"""Type tests for the objects of libraries that may be absent, or slow to import."""

import sys


def is_instance_of(data: object, library: str, *class_names: str) -> bool:
    """Return whether `data` has one of the classes of `library`, without importing it."""
    module = sys.modules.get(library)
    for name in class_names:
        if isinstance(data, getattr(module, name, ())):
            return True
    return False
