"""A source as another package would write it."""

from pathlib import Path

from bucketline.plugins import Source, resolve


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
