"""The operation that starts an emulator."""

from typing import Annotated

from pydantic import Field

from bucketline.core.errors import UsageError
from bucketline.core.operation import operation
from bucketline.core.options import Duration, Flag, Options, Texts
from bucketline.emulator import Emulator


class EmulatorOptions(Options):
    bucket: Annotated[Texts, Flag(metavar="NAME")] = Field(description="A bucket to create. Repeat for more.")
    port: int = Field(default=0, ge=0, le=65535, description="The port on 127.0.0.1; 0 takes a free one.")
    latency: Duration = Field(default=0, description="A delay added to every request, such as 25ms.")


@operation(EmulatorOptions)
def start_emulator(options: EmulatorOptions) -> Emulator:
    """Serve an in-memory GCS on this machine until its `close`. Give its `endpoint` to the other calls."""
    try:
        emulator = Emulator(buckets=options.bucket, port=options.port)
        emulator.start()
    except (OSError, ValueError) as refusal:
        raise UsageError(f"Cannot start the emulator: {refusal}. Check --bucket and --port.") from None
    emulator.latency = options.latency
    return emulator
