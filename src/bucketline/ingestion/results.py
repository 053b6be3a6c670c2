"""What read and ingest report."""

from pydantic import Field

from bucketline.core.errors import BucketlineError, FilesFailed
from bucketline.core.results import Result, counted
from bucketline.extract.results import FileResult


def files_failure(files: list[FileResult], consequence: str) -> FilesFailed | None:
    if not (failed := [file for file in files if file.error]):
        return None
    names = ", ".join(file.location for file in failed[:3]) + (", ..." if len(failed) > 3 else "")
    fact = f"{counted(len(failed), 'file')} {consequence}"
    return FilesFailed(f"{fact}: {names}", brief=f"{fact}.")


def left_out_note(count: int) -> str:
    return f"Left out {counted(count, 'hidden, temporary or marker file')}; --include takes such names."


class ObjectResult(Result):
    object_key: str
    records: int
    size_bytes: int


class IngestResult(Result):
    """Counts cover the loads that this run committed, so those of overlapping runs add up."""

    loaded: int = 0
    failed: int = 0
    passed_over: int = 0
    records: int = 0
    files: list[FileResult] = Field(default_factory=list)
    objects: list[ObjectResult] = Field(default_factory=list)
    table: str | None = None
    bad_rows: int | None = None
    bad_row_objects: list[ObjectResult] | None = None
    waiting: int | None = None
    """Files left for a later run: too young, open for writing, or resting after a failure."""
    left_out: int | None = None
    """Names that are not data, such as hidden and temporary ones."""
    baselined: int | None = None
    untidied: list[FileResult] | None = None
    """Loaded files that `after` could not move or delete. The next run tries again."""
    dry_run: bool | None = None
    """If true, `files` holds what would be loaded."""

    def failure(self) -> BucketlineError | None:
        return files_failure(self.files, "failed to load") or files_failure(
            self.untidied or [], "loaded, but could not be moved or deleted"
        )

    def summary(self) -> str:
        if self.dry_run:
            sentences = [f"Would load {counted(len(self.files) - self.failed, 'file')}."]
        elif self.baselined is not None:
            sentences = [f"Marked {counted(self.baselined, 'file')} as loaded."]
        else:
            files, records = counted(self.loaded, "file"), counted(self.records, "record")
            home = f"the table {self.table}" if self.table else counted(len(self.objects), "object")
            sentences = [f"Loaded {files}: {records} in {home}."]
        if self.bad_rows:
            sentences.append(f"Set aside {counted(self.bad_rows, 'bad row')}.")
        if self.failed:
            sentences.append(f"Left {counted(self.failed, 'failed file')} pending.")
        if self.waiting:
            sentences.append(f"Left {counted(self.waiting, 'file')} for a later run.")
        if self.left_out:
            sentences.append(left_out_note(self.left_out))
        if self.passed_over:
            sentences.append(
                f"Passed over {counted(self.passed_over, 'older file')}; --mode all_unprocess loads those too."
            )
        return self._spelt(" ".join(sentences))
