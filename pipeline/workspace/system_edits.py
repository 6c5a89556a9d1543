"""Whether a user's system has been edited since a sweep ran it. This runs none of its code, and needs no torch."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from mpsim.pipeline.core.source_digest import syntax_digest
from mpsim.pipeline.core.stored import read_stored, safe_name, write_stored
from mpsim.pipeline.core.validation import Versioned

from .paths import Workspace


class SystemSources(Versioned):
    """The digest of each file of one version of a system. Paths inside the workspace are relative."""

    files: dict[Path, str]


def note_sources(workspace: Workspace, code: str, sources: Mapping[Path, bytes]) -> None:
    """Note which files, with which content, gave the digest `code` that the system's trials hold."""
    root, files = workspace.root.resolve(), {}
    for file, source in sources.items():
        path = file.parent.resolve() / file.name
        files[path.relative_to(root) if path.is_relative_to(root) else path] = syntax_digest(source)
    write_stored(SystemSources(files=files), _note(workspace, code))


def edited_since(workspace: Workspace, codes: Iterable[str]) -> frozenset[str]:
    """Those of these digests of code whose files now differ. Of one that ran elsewhere, nothing is known."""
    edited = set()
    for code in set(codes):
        note = _note(workspace, code)
        files = read_stored(SystemSources, note, "Delete it.").files if note.exists() else {}
        if any(_differs(workspace.root / path, digest) for path, digest in files.items()):
            edited.add(code)
    return frozenset(edited)


def _differs(file: Path, digest: str) -> bool:
    try:
        return syntax_digest(file.read_bytes()) != digest
    except OSError:  # it may only have moved
        return False
    except (SyntaxError, ValueError):
        return True


def _note(workspace: Workspace, code: str) -> Path:
    return workspace.state / "sources" / f"{safe_name(code)}.json"
