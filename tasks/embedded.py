"""The client of a pool that the run starts for itself: no server, no port."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from onnx_light.errors import IncompleteError
from onnx_light.records.cpu import WorkerInfo
from onnx_light.records.task import Task
from onnx_light.tasks.client import Client, PoolOptions, Survey
from onnx_light.tasks.folder import PoolFolder
from onnx_light.tasks.keeper import Keeper
from onnx_light.tasks.messages import NeedsFiles, Order, Presence, Reply, decode_reply, encode_order

__all__ = ["EmbeddedClient"]


class EmbeddedClient(Client):
    is_farm = False

    def __init__(self, run_id: str, pool: PoolOptions) -> None:
        super().__init__(run_id)
        # Described here, so that the run can be planned while the worker starts.
        self._workers = pool.describe("embedded")
        with _folder_errors(), ExitStack() as stack:
            path = Path(tempfile.mkdtemp(prefix="onnx-light-pool-"))
            stack.callback(shutil.rmtree, path, ignore_errors=True)
            self._folder = PoolFolder(path)
            stack.callback(self._folder.close)
            self._keeper = Keeper(path, pool)
            stack.callback(self._keeper.stop)
            self._resources = stack.pop_all()

    def workers(self) -> list[WorkerInfo]:
        return self._workers

    def submit(self, orders: Sequence[Order]) -> None:
        with self._pool_errors():
            for order in orders:
                message = encode_order(order, PoolFolder.QUEUE)
                self._folder.tasks.put(order.ticket, message, first=order.urgent)

    def receive(self, timeout: float) -> list[Reply]:
        with self._pool_errors():
            self._folder.replies.wait(timeout)
            return list(filter(None, map(decode_reply, self._folder.replies.take())))

    def send_files(self, task: Task, request: NeedsFiles) -> None:
        """Never asked for: the embedded worker reads the user's files where they are."""

    def dismiss(self, ticket: str) -> None:
        """Never needed, as it waits for no files."""

    def survey(self) -> Survey:
        with self._pool_errors():
            queued = frozenset(self._folder.tasks.labels())
            said = self._folder.read_presence() or Presence(self._workers[0])
        named = (replace(worker, name=said.worker.name) for worker in self._workers)
        return Survey([replace(said, worker=worker) for worker in named], queued)

    def withdraw(self) -> None:
        with self._pool_errors():
            self._folder.tasks.take()

    def close(self) -> None:
        self._resources.close()

    @contextmanager
    def _pool_errors(self) -> Iterator[None]:
        if not self._keeper.is_alive():
            raise IncompleteError(
                "The embedded worker was stopped, or could not start. "
                "If it gave a reason, that stands above."
            )
        with _folder_errors():
            yield


@contextmanager
def _folder_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise IncompleteError(
            f"The embedded pool cannot use its temporary folder: {error}. "
            "Make room there, or set TMPDIR to another folder."
        ) from None
