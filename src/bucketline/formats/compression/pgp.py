"""PGP decryption, streamed through the system's GnuPG."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, BinaryIO, cast

from bucketline.core import deadline
from bucketline.core.errors import BadData, UsageError
from bucketline.formats.compression.pgp_home import Home
from bucketline.formats.content import CHUNK, PADDING, Chunks
from bucketline.formats.options import ARMOUR, ParsingOptions

PASSPHRASE_VARIABLE = "BUCKETLINE_PGP_PASSPHRASE"

_GIVE_PASSPHRASE = f"Set {PASSPHRASE_VARIABLE}, or pass --pgp-passphrase-file."
_LONGEST_PASSPHRASE = 4096
_LONGEST_LOG = 64 << 10
_ARMOUR_END = b"-----END PGP MESSAGE-----"
_JOINED = "The file holds several PGP messages joined together, or more after its one. Send each as its own file."


class _Report:
    """What one run of gpg said. Only its status lines are a stable interface."""

    code: int | None = None
    log = ""

    def status(self, keyword: str) -> list[str]:
        """The arguments of each status line with this keyword."""
        return re.findall(rf"^\[GNUPG:\] {keyword}\b ?(.*)$", self.log, re.MULTILINE)

    def passphrase_failed(self) -> bool:
        return bool(re.search(r"(?:Bad|No) passphrase|Bad session key|_PASSPHRASE$", self.log, re.MULTILINE))


class Keyring:
    """One run's private key. It is imported and unlocked once, on first use."""

    def __init__(self, options: ParsingOptions) -> None:
        self._passphrase = read_passphrase(options)
        self._key = read_key(options.pgp_key)
        if self._key is None and not self._passphrase:
            raise BadData("The file is PGP-encrypted. Give the private key with --pgp-key.")
        self._home = Home()
        self._lock = threading.Lock()
        self._imported = self._key is None
        self._refusal: str | None = None

    def close(self) -> None:
        self._home.close()

    def decrypt(self, stream: BinaryIO) -> Chunks:
        """The plaintext. gpg reports tampering only after the last of it, and so does this."""
        self._import_once()
        report = _Report()
        yield from self._run(["--batch", "--skip-verify", "--decrypt"], _one_message(stream), report)
        # gpg also exits with 0 for a message that was never encrypted.
        if report.code != 0 or not report.status("DECRYPTION_OKAY"):
            raise self._explain(report)

    def _import_once(self) -> None:
        with self._lock:
            if not self._imported:
                self._refusal = self._import()
                self._imported = True
        if self._refusal:
            raise UsageError(self._refusal)

    def _import(self) -> str | None:
        """Gives the reason if the key cannot be used."""
        report = _Report()
        # Without --batch, gpg unlocks the key now instead of during the first files, on several threads.
        for _ in self._run(["--import"], [self._key or b""], report):
            pass
        if report.passphrase_failed():
            cause = "The passphrase is wrong for" if self._passphrase else "A passphrase is needed for"
            return f"{cause} the PGP key. {_GIVE_PASSPHRASE}"
        imported = [int(line.split()[0]) for line in report.status("IMPORT_OK")]
        if any(flags & 16 for flags in imported):
            return None
        if "agent" in report.log:
            return "GnuPG could not start gpg-agent. Install all of GnuPG, and keep TMPDIR short."
        cause = "is a public key" if imported else "is not a PGP key, or is cut short"
        return f"--pgp-key {cause}. Export the private key with gpg --armor --export-secret-keys."

    def _explain(self, report: _Report) -> BadData:
        recipients = [line.split()[0] for line in report.status("ENC_TO")]
        started = report.status("DECRYPTION_INFO") or report.status("PLAINTEXT")
        if report.status("NEED_PASSPHRASE_SYM") and report.passphrase_failed():
            return BadData(f"The file is encrypted with a passphrase, and this one is wrong. {_GIVE_PASSPHRASE}")
        if recipients and len(report.status("NO_SECKEY")) >= len(recipients) and not started:
            return BadData(
                f"The file is encrypted to another PGP key ({', '.join(recipients)}). "
                "Give that private key with --pgp-key, or ask the sender to encrypt to yours."
            )
        if report.status("PLAINTEXT") and not report.status("BEGIN_DECRYPTION"):
            return BadData("This PGP message is not encrypted. Ask the sender to encrypt it to your key.")
        if len(report.status("BEGIN_DECRYPTION")) > 1:
            return BadData(_JOINED)
        if "not integrity protected" in report.log:
            return BadData(
                "This PGP message has no integrity protection, so tampering cannot be ruled out. "
                "Ask the sender to turn it on (MDC)."
            )
        return BadData(
            "The PGP message fails its integrity check: it is cut short, damaged or tampered with. "
            "Ask for the file again."
        )

    def _run(self, arguments: list[str], chunks: Iterable[bytes], report: _Report) -> Chunks:
        with tempfile.TemporaryFile() as log, ThreadPoolExecutor(1, "bucketline-pgp") as feeder:
            process = self._home.start(arguments, self._passphrase, log.fileno())
            withdraw = deadline.current().on_stop(process.kill)
            output = cast(IO[bytes], process.stdout)
            try:
                fed = feeder.submit(copy_context().run, _feed, chunks, process)
                yield from iter(lambda: output.read(CHUNK), b"")
                report.code = process.wait()
            finally:
                withdraw()
                process.kill()
                process.wait()
                output.close()
            deadline.check()
            fed.result()
            log.seek(0)
            report.log = log.read(_LONGEST_LOG).decode(errors="replace")


def _one_message(stream: BinaryIO) -> Chunks:
    """gpg ignores what follows the armour, unless that is armoured too."""
    chunks, last = iter(partial(stream.read, CHUNK), b""), b""
    for chunk in chunks:
        _, end, after = (last[-len(_ARMOUR_END) :] + chunk).partition(_ARMOUR_END)
        if end and any(rest.strip(PADDING) for rest in chain([after], chunks)):
            raise BadData(_JOINED)
        yield chunk
        last = chunk


def _feed(chunks: Iterable[bytes], process: "subprocess.Popen[bytes]") -> None:
    pipe = cast(IO[bytes], process.stdin)
    try:
        for chunk in chunks:
            try:
                pipe.write(chunk)
            except BrokenPipeError:
                return
    finally:
        with suppress(BrokenPipeError):
            pipe.close()


def read_key(given: str | None) -> bytes | None:
    if not given:
        return None
    if ARMOUR in given:
        # Secret stores and environment files often indent a key, or write its line ends as \n.
        return "\n".join(line.strip() for line in given.replace("\\n", "\n").splitlines()).encode() + b"\n"
    try:
        return Path(given).expanduser().read_bytes()
    except (OSError, ValueError) as error:
        # The value is not shown: it may be a key that lost its first line.
        cause = getattr(error, "strerror", "Not a file name")
        raise UsageError(f"--pgp-key is neither an armoured key nor a readable file ({cause}).") from None


def read_passphrase(options: ParsingOptions) -> bytes:
    if options.pgp_passphrase is not None:
        text = options.pgp_passphrase.get_secret_value().encode()
    elif options.pgp_passphrase_file is not None:
        try:
            text = options.pgp_passphrase_file.read_bytes()
        except OSError as error:
            raise UsageError(f"--pgp-passphrase-file cannot be read ({error.strerror}).") from None
    else:
        text = os.fsencode(os.environ.get(PASSPHRASE_VARIABLE, ""))
    return b"".join(text[:_LONGEST_PASSPHRASE].splitlines()[:1])
