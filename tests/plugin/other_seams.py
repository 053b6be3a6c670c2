"""A source and a destination as another package would write them."""

import shutil
from contextlib import nullcontext, suppress
from pathlib import Path

from bucketline.plugins import BadRows, Ledger, Load, Options, Source, Staged, StagedDestination, StoreLog, resolve


class Queue(Source):
    """`queue://FOLDER`: only the files that `FOLDER/.queue/` names, until they are acknowledged."""

    is_complete = False

    @classmethod
    def address_of(cls, place, access, beside):
        return resolve(place.removeprefix("queue://"), access).as_folder()

    def poll(self):
        return [self.store.stat(self.folder + note.name) for note in sorted(Path(self.folder, ".queue").iterdir())]

    def acknowledge(self, files):
        for info in files:
            Path(self.folder, ".queue", Path(info.key).name).unlink()


class ShelfSettings(Options):
    suffix: str = ".txt"


class Shelf(StagedDestination):
    """`shelf://FOLDER`: one file for each load."""

    settings = ShelfSettings

    def __init__(self, place, options, settings, beside):
        super().__init__(place, options, settings, beside)
        folder = resolve(place.removeprefix("shelf://"), options).as_folder()
        self._folder, self._suffix = Path(folder.key), settings.suffix
        self.name, self.arguments = place, [place]
        self.ledger = Ledger(StoreLog(folder.child("_bucketline/")), place)

    def begin(self, plan):
        return nullcontext(ShelfLoad(plan, self._folder / "_staged"))

    def publish(self, claim, staged, *, trusting):
        with suppress(FileNotFoundError):
            shutil.move(self._folder / "_staged" / claim.load, self._folder / (claim.load + self._suffix))


class ShelfLoad(Load):
    def __init__(self, plan, staging):
        super().__init__(plan, Staged())
        staging.mkdir(parents=True, exist_ok=True)
        self._path = staging / self.staged.load

    def file_writer(self, origin):
        return ShelfFile(origin)

    def join(self, file):
        with self._path.open("ab") as staged:
            staged.write(file.lines)


class ShelfFile:
    on_bad_row = None

    def __init__(self, origin):
        self.lines, self.records, self.bad_rows = b"", 0, BadRows(origin, None)

    def write(self, batches, findings):
        for batch in batches:
            self.lines += batch.to_ndjson()
            self.records += len(batch)

    def discard(self):
        self.lines = b""
