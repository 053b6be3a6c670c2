"""Requests about objects that carry none of their bytes."""

import secrets
from typing import Any

import msgspec

from bucketline.emulator.buckets import Bucket, Content, StoredObject
from bucketline.emulator.context import Context, check_retention, check_write, commit, count_write, number
from bucketline.emulator.refusals import precondition_failed
from bucketline.emulator.resources import attributes_of, describe, editable_fields, new_attributes, select
from bucketline.emulator.state import RewriteProgress, Write
from bucketline.emulator.wire import ApiError, Reply, json_reply

_MAX_COMPONENTS = 32


def stat(context: Context) -> Reply:
    bucket = context.bucket("storage.objects.get")
    return context.show(context.find(bucket), context.object_mask())


def patch(context: Context) -> Reply:
    bucket = context.bucket("storage.objects.update")
    body, mask = context.request.document(), context.object_mask()
    with context.state.lock:
        stored = context.find(bucket)
        count_write(context.state, bucket, stored.name)
        edited = context.state.edit(stored, body)
    return context.show(edited, mask)


def delete(context: Context) -> Reply:
    bucket = context.bucket("storage.objects.delete")
    with context.state.lock:
        stored = context.find(bucket)
        check_retention(bucket, stored.name)
        bucket.remove(stored, keep_version="generation" not in context.request.query)
    return Reply(204)


def move(context: Context) -> Reply:
    state, call = context.state, context.call
    if not state.supports_move:
        return ApiError(state.move_refusal_status, "This server has no such method.").as_text()
    bucket = context.bucket("storage.objects.create")
    context.caller.require("storage.objects.move", bucket.name)
    if call.name == call.target:
        raise ApiError(400, "Source and destination object names must be different.")
    mask = context.object_mask()
    with state.lock:
        source = context.find(bucket, as_source=True)
        check_retention(bucket, source.name)
        write = Write(context.caller, bucket, call.target, attributes_of(source), call.query)
        moved = commit(state, write, source.content)
        if state.strike("interrupt_move", call):
            raise precondition_failed()
        bucket.remove(source, keep_version=False)
    return context.show(moved, mask)


def copy(context: Context) -> Reply:
    mask = context.object_mask()
    with context.state.lock:
        source, write = _plan_copy(context)
        copied = commit(context.state, write, source.content)
    return context.show(copied, mask)


def rewrite(context: Context) -> Reply:
    state, mask = context.state, context.mask()
    with state.lock:
        source, write = _plan_copy(context)
        check_write(state, write)
        progress = _advance_rewrite(context, source)
        copied = commit(state, write, source.content) if progress.done == source.size else None
    reply: dict[str, Any] = {
        "kind": "storage#rewriteResponse",
        "totalBytesRewritten": str(progress.done),
        "objectSize": str(source.size),
        "done": copied is not None,
    }
    if copied:
        reply["resource"] = describe(copied, state.endpoint, mask.get("resource", {}))
    else:
        reply["rewriteToken"] = secrets.token_urlsafe(16)
        state.rewrites[reply["rewriteToken"]] = progress
    return json_reply(select(reply, mask))


def _plan_copy(context: Context) -> tuple[StoredObject, Write]:
    call = context.call
    source_bucket = context.bucket("storage.objects.get")
    target_bucket = context.bucket("storage.objects.create", call.target_bucket)
    source = context.find(source_bucket, as_source=True)
    # Any field in the body replaces all of the source's metadata. Clients send the target's name regardless.
    body = {key: value for key, value in context.request.document().items() if key not in ("name", "bucket")}
    kms_key = call.query.get("destinationKmsKeyName")
    attributes = new_attributes(body or editable_fields(source), target_bucket, kms_key)
    return source, Write(context.caller, target_bucket, call.target, attributes, call.query)


def _advance_rewrite(context: Context, source: StoredObject) -> RewriteProgress:
    query = dict(context.request.query)
    token = query.pop("rewriteToken", None)
    parameters = (context.request.path, query)
    done = 0
    if token:
        earlier = context.state.rewrites.get(token)
        if earlier is None:
            raise ApiError(410, "The rewrite token is invalid or has expired.", "gone")
        if earlier.parameters != parameters:
            raise ApiError(400, "The request does not match the one that began this rewrite.")
        if earlier.source_generation != source.generation:
            raise ApiError(404, f"No such object: {source.bucket}/{source.name}")
        done = earlier.done
    step = context.state.rewrite_chunk or number(query, "maxBytesRewrittenPerCall") or source.size
    return RewriteProgress(parameters, source.generation, min(done + step, source.size))


class _Preconditions(msgspec.Struct, rename="camel"):
    if_generation_match: int | None = None


class _Component(msgspec.Struct, rename="camel"):
    name: str
    generation: int | None = None
    object_preconditions: _Preconditions | None = None


class _Composition(msgspec.Struct, rename="camel"):
    source_objects: list[_Component]
    destination: dict[str, Any] | None = None
    delete_source_objects: bool | None = None


def compose(context: Context) -> Reply:
    state, call = context.state, context.call
    bucket = context.bucket("storage.objects.create")
    context.caller.require("storage.objects.get", bucket.name)
    body, mask = context.request.json(_Composition), context.object_mask()
    if not 1 <= len(body.source_objects) <= _MAX_COMPONENTS:
        raise ApiError(
            400,
            f"The number of source components provided ({len(body.source_objects)}) "
            f"must be between 1 and the maximum ({_MAX_COMPONENTS}).",
        )
    if (body.destination or {}).get("kmsKeyName"):
        raise ApiError(400, "A composition takes kmsKeyName as a query parameter, not in its destination.")
    attributes = new_attributes(body.destination or {}, bucket, call.query.get("kmsKeyName"))
    with state.lock:
        sources = [_find_component(bucket, component) for component in body.source_objects]
        if len({source.storage_class for source in sources}) > 1:
            raise ApiError(400, "All source components must have the same storage class.")
        if body.delete_source_objects:
            context.caller.require("storage.objects.delete", bucket.name)
            check_retention(bucket, sources[0].name)
        attributes["storage_class"] = sources[0].storage_class
        components = sum(source.content.components or 1 for source in sources)
        content = Content(b"".join(source.data for source in sources), components=components)
        composed = commit(state, Write(context.caller, bucket, call.name, attributes, call.query), content)
        for source in sources if body.delete_source_objects else ():
            if bucket.live.get(source.name) is source:
                bucket.remove(source, keep_version=False)
    return context.show(composed, mask)


def _find_component(bucket: Bucket, component: _Component) -> StoredObject:
    stored = bucket.find(component.name, component.generation)
    conditions = component.object_preconditions
    if conditions and conditions.if_generation_match not in (None, stored.generation):
        raise precondition_failed()
    return stored
