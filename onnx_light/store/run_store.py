"""One run in one SQLite file, written as its measurements arrive."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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

_Record = TypeVar("_Record")


class StoreWriteError(FarmError):
    """The disk refused a write; all that was stored before it is intact."""


class RunStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            self._db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)
            try:
                (version,) = self._db.execute("PRAGMA user_version").fetchone()
                if version > STORE_VERSION:
                    raise UsageError(
                        f"{path} has store version {version}, and this release reads up to "
                        f"{STORE_VERSION}. Upgrade onnx-light-farm."
                    )
                # No flush to disk per row: that would disturb the measurements beside it.
                self._db.execute("PRAGMA synchronous = NORMAL")
                plan = upgrade_plan(self._document("plan", dict), version)
                self.plan = msgspec.convert(plan, RunPlan)
                self.findings = self._document("findings", Findings)
            except BaseException:
                self._db.close()
                raise

    @classmethod
    def create(cls, path: Path, plan: RunPlan) -> "RunStore":
        """The file appears only once it holds the plan, so no reader meets half a run."""
        with replacing(path) as draft:
            db = sqlite3.connect(draft)
            try:
                db.execute("PRAGMA synchronous = OFF")
                db.executescript(_SCHEMA)
                with db:
                    documents = {"plan": plan, "findings": Findings()}
                    rows = [(name, msgspec.json.encode(d)) for name, d in documents.items()]
                    db.executemany("INSERT INTO documents VALUES (?, ?)", rows)
                db.execute("PRAGMA journal_mode = WAL")
            finally:
                db.close()
        return cls(path)

    def close(self) -> None:
        self._db.close()

    def add(self, measurements: Iterable[Measurement]) -> None:
        """The first measurement of a cell wins; a duplicate changes nothing."""
        encode = msgspec.json.encode
        rows = [(encode(m.cell), m.cell.stage, m.status, encode(m)) for m in measurements]
        with self._writing():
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
        return self._db.execute(query, (msgspec.json.encode(cell),)).fetchone() is not None

    def measurements(self, stage: Stage) -> dict[Cell, Measurement]:
        decode = msgspec.json.Decoder(Measurement).decode
        with self._reading():
            rows = self._db.execute("SELECT json FROM measurements WHERE stage = ?", (stage,))
            return {m.cell: _compact(m) for m in (decode(body) for (body,) in rows)}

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
                f"The stored run {self.path} cannot be read ({error}). Restore it from a copy, "
                f"or remove it with `onnx-light runs --delete {self.path.parent.name}`."
            ) from None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._db:
                yield
        except sqlite3.Error as error:
            raise StoreWriteError(
                f"Cannot write to {self.path}: {error}. Free some space there."
            ) from None


def _compact(measurement: Measurement) -> Measurement:
    """Let equal samples share one float. A quick kernel repeats a few readings of the clock."""
    samples, shared = measurement.iteration_seconds, dict[float, float]()
    samples[:] = map(shared.setdefault, samples, samples)
    return measurement
