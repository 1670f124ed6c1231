"""One run in one SQLite file, written as its measurements arrive."""

import math
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from onnx_light.errors import FarmError, UsageError
from onnx_light.files import replacing
from onnx_light.records.run import Findings, RunPlan
from onnx_light.records.task import Cell, Measurement, Stage
from onnx_light.store.upgrade import upgrade_plan

__all__ = ["STORE_VERSION", "RunStore", "StoreWriteError"]

STORE_VERSION = 2

_SCHEMA = f"""
PRAGMA user_version = {STORE_VERSION};
CREATE TABLE documents (name TEXT PRIMARY KEY, json BLOB NOT NULL);
CREATE TABLE measurements (
    cell BLOB PRIMARY KEY, stage TEXT NOT NULL, status TEXT NOT NULL, json BLOB NOT NULL
);
CREATE TABLE models (name TEXT PRIMARY KEY, path TEXT NOT NULL);
"""

# A commit waits for the disk, which would disturb the measurements beside it if each row had one.
_COMMIT_SECONDS = 1.0
_PAGE = "ORDER BY rowid LIMIT 1000"
_BUSY_SECONDS = 15.0
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

_Record = TypeVar("_Record")


class StoreWriteError(FarmError):
    """The disk refused a write; all that was stored before it is intact."""


class RunStore:
    """With a rollback journal: a write-ahead log needs shared memory, which NFS cannot give."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._committed_at = -math.inf
        with self._reading():
            uri = f"{path.absolute().as_uri()}?mode=rw"
            self._db = sqlite3.connect(uri, timeout=_BUSY_SECONDS, uri=True)
            try:
                (version,) = self._db.execute("PRAGMA user_version").fetchone()
                if version > STORE_VERSION:
                    raise UsageError(
                        f"{path} has store version {version}, and this release reads up to "
                        f"{STORE_VERSION}. Upgrade onnx-light-farm."
                    )
                self._db.execute("PRAGMA synchronous = NORMAL")
                plan = upgrade_plan(self._document("plan", dict), version)
                self.plan = msgspec.convert(plan, RunPlan, str_keys=True)
                self.findings = self._document("findings", Findings)
            except BaseException:
                self._db.close()
                raise

    @classmethod
    def create(cls, path: Path, plan: RunPlan) -> "RunStore":
        """The file appears only once it holds the plan, so no reader meets half a run."""
        with replacing(path) as draft:
            draft.touch(0o600)
            db = sqlite3.connect(draft)
            try:
                db.execute("PRAGMA synchronous = OFF")
                db.executescript(_SCHEMA)
                with db:
                    documents = {"plan": plan, "findings": Findings()}
                    rows = [(name, msgspec.json.encode(d)) for name, d in documents.items()]
                    db.executemany("INSERT INTO documents VALUES (?, ?)", rows)
            finally:
                db.close()
        return cls(path)

    def close(self) -> None:
        # `resume` measures again what this loses; a run that ends well has committed already.
        with suppress(sqlite3.Error):
            self._db.commit()
        self._db.close()

    def add(self, measurements: Iterable[Measurement]) -> None:
        """The first measurement of a cell wins; a duplicate changes nothing.

        Rows reach the disk once a second, so call it also when there are none.
        """
        encode = msgspec.json.encode
        rows = [(encode(m.cell), m.cell.stage, m.status, encode(m)) for m in measurements]
        if not rows and not self._db.in_transaction:
            return
        with self._writing(commit=time.monotonic() >= self._committed_at + _COMMIT_SECONDS):
            self._db.executemany("INSERT OR IGNORE INTO measurements VALUES (?, ?, ?, ?)", rows)

    def add_model(self, case: str, path: Path) -> None:
        with self._writing():
            self._db.execute("INSERT OR REPLACE INTO models VALUES (?, ?)", (case, str(path)))

    def save_findings(self) -> None:
        with self._writing():
            self._db.execute(
                "UPDATE documents SET json = ? WHERE name = 'findings'",
                (msgspec.json.encode(self.findings),),
            )

    def has(self, cell: Cell) -> bool:
        query = "SELECT 1 FROM measurements WHERE cell = ?"
        with self._reading():
            return bool(self._db.execute(query, (msgspec.json.encode(cell),)).fetchall())

    def measurements(self, stage: Stage) -> dict[Cell, Measurement]:
        decode = msgspec.json.Decoder(Measurement).decode
        query = "SELECT rowid, json FROM measurements WHERE rowid > ? AND stage = ? " + _PAGE
        found, last = {}, 0
        with self._reading():
            # A page at a time, because the run cannot commit while a query is open.
            while rows := self._db.execute(query, (last, stage)).fetchall():
                found.update({m.cell: _compact(m) for m in (decode(body) for _, body in rows)})
                last = rows[-1][0]
        return found

    def counts(self) -> dict[str, int]:
        """The grid's measurements by status."""
        query = "SELECT status, COUNT(*) FROM measurements WHERE stage = 'grid' GROUP BY status"
        with self._reading():
            return dict(self._db.execute(query))

    def models(self) -> dict[str, str]:
        """Where each case's model was saved."""
        with self._reading():
            return dict(self._db.execute("SELECT name, path FROM models"))

    def _document(self, name: str, kind: type[_Record]) -> _Record:
        row = self._db.execute("SELECT json FROM documents WHERE name = ?", (name,)).fetchone()
        return msgspec.json.decode(row[0] if row else b"", type=kind)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise UsageError(
                f"The stored run {self.path} cannot be read ({error}). {self._remedy(error)}"
            ) from None

    @contextmanager
    def _writing(self, *, commit: bool = True) -> Iterator[None]:
        try:
            yield
            if commit:
                self._db.commit()
                self._committed_at = time.monotonic()
        except sqlite3.Error as error:
            with suppress(sqlite3.Error):
                self._db.rollback()
            raise StoreWriteError(
                f"Cannot write to {self.path}: {error}. {self._remedy(error)}"
            ) from None

    def _remedy(self, error: Exception) -> str:
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if code in _DAMAGE:
            return (
                "It is damaged: restore it from a copy, or remove it with "
                f"`onnx-light runs --delete {self.path.parent.name}`."
            )
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            return "Another process holds it. Let that one finish, then try again."
        return (
            "Free some space there, or check the permissions and the file system; then try again."
        )


def _compact(measurement: Measurement) -> Measurement:
    """Let equal samples share one float. A quick kernel repeats a few readings of the clock."""
    samples, shared = measurement.iteration_seconds, dict[float, float]()
    samples[:] = map(shared.setdefault, samples, samples)
    return measurement
