"""The options of work that can run on a cluster."""

import re
from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from bucketline.core.options import Duration, Flag, Options
from bucketline.storage.connection import AccessOptions, Connection, Roles


def _address(address: str) -> str:
    if not re.fullmatch(r"((tcp|tls)://)?([\w.-]+|\[[0-9A-Fa-f:]+\]):\d{1,5}", address):
        raise ValueError("Write the scheduler's address as tcp://HOST:PORT or tls://HOST:PORT")
    return address


class ClusterSettings(Options):
    """The Dask cluster that does the work."""

    heading = "the cluster"

    scheduler: Annotated[Annotated[str, AfterValidator(_address)] | None, Flag(metavar="ADDRESS")] = Field(
        default=None, description="Do the work on the Dask cluster with this scheduler, such as tcp://host:8786."
    )
    send_credentials: bool = Field(
        default=False, description="Send your credentials and PGP key to the workers, which otherwise use their own."
    )
    wait_for_workers: Duration = Field(
        default=10, description="How long to wait while the cluster has no worker that can do the work."
    )


class ClusterOptions(ClusterSettings, AccessOptions):
    """Which of the cluster's workers do the work."""

    heading = "the cluster"

    roles: Roles = Field(default=(), description="Use only workers that declare all of these as Dask resources.")

    @model_validator(mode="after")
    def _roles_have_a_cluster(self) -> Self:
        if self.scheduler is None and (roles := self.all_roles()):
            raise ValueError(
                f"Only workers with the roles {', '.join(roles)} may do this, but no cluster is named. "
                "Give --scheduler, or `cluster` in a pipeline"
            )
        return self

    def all_roles(self) -> list[str]:
        """The call's own, and those of every connection that it uses."""
        return sorted({*self.roles, *(role for connection in _connections_in(self) for role in connection.roles)})


def _connections_in(options: Options) -> Iterator[Connection]:
    for _, value in options:
        if isinstance(value, Connection):
            yield value
        elif isinstance(value, Options):
            yield from _connections_in(value)
