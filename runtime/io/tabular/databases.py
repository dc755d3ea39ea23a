"""Read-only SQLAlchemy connections whose error messages contain no credentials."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from treewright.runtime.errors import DataError

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

_URL_PATTERN = re.compile(r"([a-z][\w+]+)://", re.IGNORECASE)
_READ_ONLY_STATEMENTS = {
    "sqlite": "PRAGMA query_only = ON",
    "postgresql": "SET TRANSACTION READ ONLY",
    "mysql": "SET SESSION TRANSACTION READ ONLY",
}


def is_url(location: object) -> bool:
    return isinstance(location, str) and _URL_PATTERN.match(location) is not None


def redact_url(url: str) -> str:
    """Remove the user, password and query parameters, any of which may be secret."""
    scheme, _, rest = url.partition("://")
    if scheme.startswith("sqlite") and rest.startswith("/"):
        return f"{scheme}://{rest.partition('?')[0]}"
    # An @ may be in the password or in a parameter, and then no part is safe to show.
    if "@" in rest.partition("?")[2]:
        return f"{scheme}://..."
    return f"{scheme}://{re.split('[?;]', rest.rpartition('@')[2])[0]}"


def get_dialect_name(connection: Connection) -> str:
    return connection.dialect.name.replace("mariadb", "mysql")


@contextmanager
def connect_read_only(location: str, name: str) -> Iterator[Connection]:
    """Connect to a URL or an SQLite file, raising DataErrors prefixed with `name`.

    Nothing is committed, and the session is read-only where the dialect allows.
    """
    if re.match("(https?|ftp|s3|gs|file)://", location, re.IGNORECASE):
        raise DataError(f"{name}: only database URLs are read; give a file's path")
    try:
        import sqlalchemy
    except ImportError:
        raise DataError(
            f"{name}: databases need SQLAlchemy: pip install 'treewright[sql]'"
        ) from None
    try:
        url = (
            sqlalchemy.make_url(location)
            if is_url(location)
            else sqlalchemy.URL.create("sqlite", database=location)
        )
    except sqlalchemy.exc.ArgumentError, ValueError:
        raise DataError(f"{name}: this is not a valid database URL") from None
    if url.get_backend_name() != "sqlite":
        if "@" in f"{url.host}{url.database}":  # the rest of a password
            raise DataError(f"{name}: write an @ in the password as %40")
    elif "uri" not in url.query and not Path(url.database or "").is_file():
        raise DataError(f"{name}: no such file")  # connecting would create it
    try:
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        with engine.connect() as connection:
            if statement := _READ_ONLY_STATEMENTS.get(get_dialect_name(connection)):
                connection.exec_driver_sql(statement)
            yield connection
    except DataError:
        raise
    except ImportError as error:
        raise DataError(f"{name}: install the database's driver: {error}") from None
    except (sqlalchemy.exc.SQLAlchemyError, ValueError, TypeError) as error:
        cause = _redact_secrets(str(getattr(error, "orig", None) or error), url)
        raise DataError(f"{name}: cannot read: {cause}") from None


def _redact_secrets(message: str, url: URL) -> str:
    parameters = [value for values in url.normalized_query.values() for value in values]
    for secret in filter(None, (url.password, url.username, *parameters)):
        for text in secret, quote(secret, safe=""):
            message = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", "***", message)
    return message.strip().partition("\n")[0]
