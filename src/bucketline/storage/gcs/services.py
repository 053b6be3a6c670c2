"""Google's services other than GCS, which are called through the same transport and as the same identity."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator

from bucketline.core import errors
from bucketline.core.http import is_passing
from bucketline.storage.credentials import SCOPE_PREFIX
from bucketline.storage.gcs.network import HttpError

ServiceName = Literal["pubsub", "bigquery"]
ServiceNames = Annotated[
    tuple[ServiceName, ...],
    BeforeValidator(
        lambda given: [given] if isinstance(given, str) else given,
        json_schema_input_type=list[ServiceName] | ServiceName,
    ),
]


@dataclass(frozen=True)
class Service:
    name: ServiceName
    """As `login --service` takes it."""
    title: str
    endpoint: str
    emulator_variable: str
    scope: str

    def explain(self, attempted: str, refusal: HttpError, grant: str) -> errors.BucketlineError:
        """`grant` is the role that the request needs, and what to grant it on."""
        said = f"{attempted}: {self.title} answered {refusal}."
        if is_passing(refusal.status):
            return errors.Unavailable(said)
        if refusal.status == 401:
            return errors.AuthenticationFailed(f"{said} Pass --credentials, or renew the ones in use.")
        if refusal.status == 403:
            return errors.PermissionDenied(f"{said} {self._remedy(refusal, grant)}")
        return (errors.NotFound if refusal.status == 404 else errors.InvalidRequest)(said)

    def _remedy(self, refusal: HttpError, grant: str) -> str:
        if remedy := refusal.remedy_beyond_roles():
            return remedy
        if re.search(r"\bscopes?\b", refusal.detail):
            return (
                f"Sign in again with `bucketline login CLIENT_FILE --service {self.name} --overwrite`, or give the "
                f"access token or the machine the scope {self.scope}."
            )
        if "serviceusage" in refusal.detail:
            return "Grant roles/serviceusage.serviceUsageConsumer on the project that pays."
        if re.search(r"has not been used|is disabled", refusal.detail):
            return f"Enable it with `gcloud services enable {self.endpoint.removeprefix('https://')}`."
        return f"Grant {grant}."


PUBSUB = Service("pubsub", "Pub/Sub", "https://pubsub.googleapis.com", "PUBSUB_EMULATOR_HOST", SCOPE_PREFIX + "pubsub")
BIGQUERY = Service(
    "bigquery", "BigQuery", "https://bigquery.googleapis.com", "BIGQUERY_EMULATOR_HOST", SCOPE_PREFIX + "bigquery"
)
SERVICES = {service.name: service for service in [PUBSUB, BIGQUERY]}
