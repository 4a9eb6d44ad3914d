"""Protobuf message classes, built at run time from the few fields that jobtide uses."""

from __future__ import annotations

from types import SimpleNamespace

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

_SCALARS = {
    name.removeprefix("TYPE_").lower(): kind for name, kind in FieldDescriptorProto.Type.items()
}


def build(**messages: dict[int, str]) -> SimpleNamespace:
    """Each message maps its field numbers to `[repeated] type name`.

    Only numbers and types travel. An enum is an int64, and a map repeats a message of two fields.
    """
    file = FileDescriptorProto(name="messages.proto", syntax="proto3")
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in fields.items():
            *repeated, kind, name = declaration.split()
            field = message.field.add(name=name, number=number)
            field.label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            field.type = _SCALARS.get(kind, field.TYPE_MESSAGE)
            if kind not in _SCALARS:
                field.type_name = f".{kind}"
    return SimpleNamespace(**message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))
