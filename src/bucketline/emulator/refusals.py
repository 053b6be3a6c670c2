"""What GCS says when something other than a role stands in the way."""

from typing import Literal, TypeAlias

from bucketline.emulator.wire import ApiError

Policy: TypeAlias = Literal["uniform_access", "encryption", "organization"]
Denial: TypeAlias = Literal["billing", "perimeter"]

CONFLICT = "At least one of the pre-conditions you specified did not hold."

POLICIES: dict[Policy, tuple[str, str]] = {
    "uniform_access": (
        "The type of authentication token used for this request requires that Uniform Bucket Level Access be enabled.",
        "conditionNotMet",
    ),
    "encryption": (
        "Requested encryption type for object is not compliant with the bucket's encryption enforcement configuration.",
        "conditionNotMet",
    ),
    "organization": (
        "Request violates constraint 'constraints/gcp.restrictNonCmekServices'",
        "orgPolicyConstraintFailed",
    ),
}
"""The message and the reason of each policy's 412."""

DENIALS: dict[Denial, tuple[str, str]] = {
    "billing": ("The billing account for the owning project is disabled in state closed", "accountDisabled"),
    "perimeter": (
        "Request is prohibited by organization's policy. vpcServiceControlsUniqueIdentifier: emulator",
        "vpcServiceControls",
    ),
}
"""The message and the reason of each 403 that no role lifts."""


def precondition_failed() -> ApiError:
    return ApiError(412, CONFLICT)
