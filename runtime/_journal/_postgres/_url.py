"""Reads a database's URL. No error quotes it, since a mistake may have put its password anywhere."""

import re
from urllib.parse import unquote, urlsplit

_URL = re.compile(r"\w\w://")
_KEYWORDS = re.compile(r"(^|\s)password\s*=|^(host|dbname|user)=\S+\s+\w+=")
_FORM = "postgresql://user:password@host:5432/database"


def is_url(text: str) -> bool:
    """Whether it is meant as a database's address, though it may be no good one."""
    return bool(_URL.search(text) or _KEYWORDS.search(text))


def without_password(url: str) -> str:
    """The name by which messages know it. Raises `ValueError` unless it is a URL of PostgreSQL's."""
    if not url.startswith(("postgresql://", "postgres://")):
        raise ValueError(f"A journal is a file, such as 'runs.db', or a URL of the form {_FORM}.")
    scheme, rest = url.split("://", 1)
    try:
        parts = urlsplit(url)
        hosts = parts.netloc.rpartition("@")[2]
        ports = [host.rpartition("]")[2].partition(":")[2] for host in hosts.split(",")]
        query = [pair for pair in parts.query.split("&") if pair]
        is_clear = (
            rest.count("@") == parts.netloc.count("@") <= 1
            and all(port.isdecimal() or not port for port in ports)
            and all(pair.count("=") == 1 for pair in query)
            and not re.search(r"[#\s\0]|%(?![0-9a-fA-F]{2})|%00", url)
        )
    except ValueError:
        is_clear = False
    if not is_clear:
        raise ValueError(
            f"The journal's URL cannot be read. Its form is {_FORM}. "
            "Write any of @ / ? # % & = or a space in a password with urllib.parse.quote(password, safe='')."
        )
    user = f"{parts.username}@" if parts.username else ""
    kept = "&".join(pair for pair in query if "password" not in unquote(pair.partition("=")[0]).lower())
    return f"{scheme}://{user}{hosts}{parts.path}{'?' * bool(kept)}{kept}"
