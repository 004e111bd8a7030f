"""TensorBoard's event files: checksummed frames, each a protocol buffer. Only scalars are read."""

import struct
from collections.abc import Iterator
from typing import Any

from rollscope.producers.importers.numbers import step_of, time_of
from rollscope.producers.importers.records import Record, Unreadable
from rollscope.producers.importers.report import Report
from rollscope.producers.importers.rows import scalars

HEADER_BYTES = 12
_CHECKED_UP_TO = 64 * 1024
"""A larger frame is an image or the like, and is checked only if it has a scalar too."""

# Field numbers in event.proto, summary.proto and tensor.proto.
_WALL_TIME, _STEP, _SUMMARY = 1, 2, 5
_TAG, _SIMPLE_VALUE, _TENSOR = 1, 2, 8
_DTYPE, _SHAPE, _CONTENT = 1, 2, 4
_DTYPES = {1: ("<f", 5), 2: ("<d", 6), 3: ("<i", 7), 9: ("<q", 10), 10: ("<?", 11), 19: ("<e", 13)}
"""A tensor's type, as a struct format and the field that lists its values."""


def _crc_entry(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


_CRC = [_crc_entry(byte) for byte in range(256)]


def _checksum(data: bytes) -> bytes:
    """CRC-32C, masked as TFRecord stores it."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def _fields(data: bytes) -> Iterator[tuple[int, Any]]:
    """Each field's number, and its value as an integer or as bytes."""
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        if key & 7 == 0:
            value, at = _varint(data, at)
            yield key >> 3, value
        else:
            size, at = _varint(data, at) if key & 7 == 2 else ({1: 8, 5: 4}[key & 7], at)
            yield key >> 3, data[at : at + size]
            at += size


def _tensor_scalar(data: bytes) -> float | None:
    tensor = dict(_fields(data))
    sizes = [dict(_fields(dim)).get(1, 0) for field, dim in _fields(tensor.get(_SHAPE, b"")) if field == 2]
    if tensor.get(_DTYPE) not in _DTYPES or any(size != 1 for size in sizes):
        return None
    layout, listed = _DTYPES[tensor[_DTYPE]]
    if (raw := tensor.get(_CONTENT, tensor.get(listed))) is None:
        return None
    if _CONTENT not in tensor and layout not in ("<f", "<d"):
        raw = (raw if isinstance(raw, int) else _varint(raw, 0)[0]).to_bytes(8, "little")
    return float(struct.unpack_from(layout, raw)[0])


class TensorBoard:
    name = "TensorBoard"
    appended = restarts = True
    several_runs = False

    def __init__(self, report: Report) -> None:
        self._report = report
        self._pending = bytearray()
        self._frames = 0
        self._began: float | None = None

    @staticmethod
    def claims(start: bytes) -> bool:
        return _checksum(start[:8]) == start[8:HEADER_BYTES]

    def feed(self, data: bytes) -> Iterator[Record]:
        """Raises Unreadable."""
        pending = self._pending
        pending += data
        while len(pending) >= HEADER_BYTES:
            if not self.claims(bytes(pending[:HEADER_BYTES])):
                raise Unreadable(f"it is damaged after record {self._frames}")
            end = HEADER_BYTES + int.from_bytes(pending[:8], "little")
            if len(pending) < end + 4:
                return
            frame, checksum = bytes(pending[HEADER_BYTES:end]), pending[end : end + 4]
            del pending[: end + 4]
            self._frames += 1
            try:
                record = self._record(frame)
                if (record or len(frame) <= _CHECKED_UP_TO) and _checksum(frame) != checksum:
                    raise ValueError
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError, struct.error):
                self._report.skip(f"record {self._frames}: it is damaged")
                continue
            if record:
                yield record

    def _record(self, frame: bytes) -> Record | None:
        event, place = dict(_fields(frame)), f"record {self._frames}"
        time = time_of(struct.unpack("<d", event[_WALL_TIME])[0]) if _WALL_TIME in event else None
        if self._frames == 1:
            self._began = time
        values = {}
        for _, item in _fields(event.get(_SUMMARY, b"")):
            value = dict(_fields(item))
            tag = value.get(_TAG, b"").decode(errors="replace")
            if _SIMPLE_VALUE in value:
                values[tag] = struct.unpack("<f", value[_SIMPLE_VALUE])[0]
            elif "_hparams_" not in tag and (scalar := _tensor_scalar(value.get(_TENSOR, b""))) is not None:
                values[tag] = scalar
            else:
                self._report.notes["passed over a summary that is not a scalar"] += 1
        if not values:
            return None
        if (step := step_of(event.get(_STEP, 0))) is None:
            self._report.skip(f"{place}: its step is negative or too large")
            return None
        return Record(step, scalars(values, place, self._report), time=time, began=self._began)

    def finish(self) -> None:
        if self._pending:
            self._report.skip(f"record {self._frames + 1}: it is half written")
