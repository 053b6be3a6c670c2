"""Telling whether a ledger that knows its destination by another name belongs to this one."""

import os

from bucketline.core.errors import UsageError
from bucketline.destinations.files.earlier_outputs import find_output
from bucketline.ledger.entries import Moved
from bucketline.ledger.ledger import Ledger
from bucketline.ledger.moves import has_twin, is_one, widened
from bucketline.storage.locations import STATE_FOLDER, Address


def destination_move(ledger: Ledger, dest: Address, home: Address) -> Moved | None:
    """None if the ledger, which is in `home`, knows `dest` by this name. Refuses the ledger of another destination."""
    old, new = ledger.state.destination, dest.url
    if old == new:
        return None
    if dest.is_local and os.path.isabs(old) and _is_same_destination(old, dest, home):
        return Moved(dict([widened(old, new)]), destination=new)
    if home.url == new + STATE_FOLDER and find_output(dest):  # It has come along with the outputs.
        return Moved({}, destination=new)
    raise UsageError(
        f"{ledger.name} belongs to {old}, not {new}. If that is the same place, name it as it was named then. "
        "Otherwise give it a ledger of its own, with another --state."
    )


def _is_same_destination(old: str, dest: Address, home: Address) -> bool:
    if os.path.realpath(old) == os.path.realpath(dest.key):
        return True
    if not os.path.isdir(dest.key):
        return False
    if not os.path.isdir(old) or (home.is_local and has_twin(home.key, dest.key, old)):
        return True
    # A ledger in the destination has come with it, unless it is there as the --state of a folder that is in use.
    return home.url == dest.url + STATE_FOLDER and (
        is_one(old, dest.key) or not find_output(Address(dest.store, old, root=old))
    )
