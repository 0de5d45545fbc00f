"""The disk cache. A library is named after its own digest, and a small entry leads to it from each key that it serves.

Files appear by rename, so a reader sees all of one or nothing. Whatever is missing or damaged is a miss.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

# Part of every key. Raise it when kernels are called differently, or entries are laid out differently.
_FORMAT = 1


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:40]


def key_of(*parts: str) -> str:
    return digest(repr((_FORMAT, parts)).encode())


def folder() -> Path:
    if chosen := os.environ.get("JITK_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("jitk")


def find(root: Path, key: str) -> tuple[Path, str] | None:
    """The library that serves `key`, and the symbol in it."""
    try:
        name, symbol = (root / f"{key}.entry").read_text(encoding="ascii").split()
        library = root / f"{name}.so"
        # Loading a truncated library would kill the process.
        return (library, symbol) if digest(library.read_bytes()) == name else None
    except (OSError, ValueError):
        return None


@contextmanager
def workspace(root: Path) -> Iterator[Path]:
    """A private folder from which files can be renamed into the cache."""
    import tempfile

    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="building-", dir=root) as name:
        yield Path(name)


def publish(root: Path, built: Path, symbols: Mapping[str, str]) -> Path:
    """Moves a library from its workspace into the cache, with an entry for each key in `symbols`."""
    name = digest(built.read_bytes())
    library = built.replace(root / f"{name}.so")
    for key, symbol in symbols.items():
        entry = built.with_name(f"{key}.entry")
        entry.write_text(f"{name} {symbol}\n", encoding="ascii")
        entry.replace(root / entry.name)
    return library


def read_note(key: str) -> str | None:
    """A small text that was costly to work out."""
    try:
        check, _, text = (folder() / f"{key}.note").read_bytes().partition(b"\n")
    except OSError:
        return None
    return text.decode() if check == digest(text).encode() else None


def write_note(key: str, text: str) -> None:
    with suppress(OSError), workspace(root := folder()) as own:
        (own / "note").write_bytes(f"{digest(text.encode())}\n{text}".encode())
        (own / "note").replace(root / f"{key}.note")
