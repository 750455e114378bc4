"""Reads Protobuf messages as the JSON that their sender would have written.

Protobuf's own JSON would not do: it drops zeros, writes 64-bit numbers as text, and renames fields.
"""

import io
import re
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from importlib import import_module
from itertools import count
from typing import Any

import numpy as np
from google.protobuf import json_format, message_factory, text_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool

from trueward.streams.events import MAX_EVENT_BYTES

# Registries know Google's and Confluent's files, so no reference leads to them.
_GOOGLES = re.compile(r"(google/(?:protobuf|type)/\w+)\.proto")
_CONFLUENTS_DECIMAL = """
    package: "confluent.type" syntax: "proto3"
    message_type {
      name: "Decimal"
      field { name: "value" number: 1 type: TYPE_BYTES }
      field { name: "precision" number: 2 type: TYPE_UINT32 }
      field { name: "scale" number: 3 type: TYPE_INT32 }
    }
"""
_PLAIN_VALUES: dict[str, Callable[[Any], object]] = {
    "google.protobuf.Timestamp": json_format.MessageToDict,
    "google.protobuf.Struct": json_format.MessageToDict,
    "google.protobuf.Value": json_format.MessageToDict,
    "google.protobuf.ListValue": json_format.MessageToDict,
    "google.protobuf.Duration": lambda span: span.seconds + span.nanos / 1e9,
    "confluent.type.Decimal": lambda d: Decimal(
        f"{int.from_bytes(d.value, signed=True)}E{-d.scale}"
    ),
}
_WRAPPERS = "google/protobuf/wrappers.proto"


def reader(schemas: Sequence[tuple[str, str]]) -> Callable[[bytes], object]:
    """A function that decodes messages of the last of `schemas`.

    `schemas` has files' names and descriptors, each after its imports.
    """
    pool, added = DescriptorPool(), set[str]()

    def add(name: str, file: FileDescriptorProto) -> None:
        file.name = name
        added.add(name)
        for imported in file.dependency:
            if imported not in added:
                add(imported, _well_known(imported))
        pool.Add(file)

    for name, text in schemas:
        if ";" in text:
            raise ValueError("the registry does not give Protobuf as `format=serialized`")
        file = FileDescriptorProto.FromString(b64decode(text))
        if name not in added:
            add(name, file)
    return partial(_read, pool, file)


def _well_known(name: str) -> FileDescriptorProto:
    if googles := _GOOGLES.fullmatch(name):
        module = import_module(googles[1].replace("/", ".") + "_pb2")
        return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
    if re.fullmatch(r"confluent/types?/decimal\.proto", name):
        return text_format.Parse(_CONFLUENTS_DECIMAL, FileDescriptorProto())
    if name == "confluent/meta.proto":  # It has only options, which change no value.
        return FileDescriptorProto()
    raise ValueError(f"it imports {name}, and does not refer to it")


def _read(pool: DescriptorPool, file: FileDescriptorProto, value: bytes) -> object:
    """Decode a value, which starts with the count and the indexes of its message in the file.

    No indexes at all mean [0].
    """
    stream, names, types = io.BytesIO(value), [file.package], file.message_type
    for index in [_index(stream) for _ in range(_index(stream))] or [0]:
        names.append(types[index].name)
        types = types[index].nested_type
    descriptor = pool.FindMessageTypeByName(".".join(filter(None, names)))
    return _plain(message_factory.GetMessageClass(descriptor).FromString(stream.read()), count())


def _index(stream: io.BytesIO) -> int:
    """Read one index: a varint in zigzag form, whose lowest bit is its sign."""
    number = 0
    for shift in range(0, 35, 7):
        byte = stream.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80 and not number & 1:
            return number >> 1
    raise ValueError("not an index")


def _plain(message: Any, fields_read: Iterator[int]) -> object:
    """A message as plain values. An unset field is left out if it can tell that from zero."""
    descriptor = message.DESCRIPTOR
    if convert := _PLAIN_VALUES.get(descriptor.full_name):
        return convert(message)
    plain: dict[str, object] = {}
    for field in descriptor.fields:
        if next(fields_read) > MAX_EVENT_BYTES:  # Two bytes can stand for a thousand zeros.
            raise ValueError("too many fields")
        if field.has_presence and not message.HasField(field.name):
            continue
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            of_value = field.message_type.fields_by_name["value"]
            keys = {key: str(key).lower() if type(key) is bool else key for key in sorted(value)}
            plain[field.name] = {keys[k]: _value(of_value, value[k], fields_read) for k in keys}
        elif field.is_repeated:
            plain[field.name] = [_value(field, item, fields_read) for item in value]
        else:
            plain[field.name] = _value(field, value, fields_read)
    return plain["value"] if descriptor.file.name == _WRAPPERS else plain


def _value(field: Any, value: Any, fields_read: Iterator[int]) -> object:
    if field.message_type:
        return _plain(value, fields_read)
    if field.enum_type and (named := field.enum_type.values_by_number.get(value)):
        return named.name
    # The shortest decimal of that float, or 12.3 would be 12.300000190734863.
    return float(str(np.float32(value))) if field.type == FieldDescriptor.TYPE_FLOAT else value
