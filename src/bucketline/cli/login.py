"""The `login` command."""

import shlex

from bucketline.cli.command import Command
from bucketline.cli.terminal import say
from bucketline.storage.gcs.login import LoginOptions, LoginResult, login


def _show(result: LoginResult) -> None:
    say(f"Signed in. To use it, pass --credentials {shlex.quote(result.file)} or name that file in a connection.")


LOGIN = Command(
    "login",
    LoginOptions,
    login.run,
    _show,
    examples=(
        "  bucketline login client_secret.json\n"
        "  bucketline login client_secret.json --scope devstorage.read_only --output reader.json"
    ),
)
