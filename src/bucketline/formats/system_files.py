"""The files that operating systems and office programs leave among people's own."""

_SYSTEM_FILES = {".ds_store", "thumbs.db", "desktop.ini", "icon\r", ".directory"}


def is_system_file(name: str) -> bool:
    *folders, base = name.lower().replace("\\", "/").split("/")
    return not base or base in _SYSTEM_FILES or base.startswith(("._", "~$", ".~lock.")) or "__macosx" in folders
