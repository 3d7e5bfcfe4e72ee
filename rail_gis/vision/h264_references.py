"""Detecting lost H.264 reference frames, which FFmpeg replaces silently (ITU-T H.264, 7.3.2.1 and 7.3.3)."""

from collections.abc import Iterator
from contextlib import suppress

_START_CODE = b"\x00\x00\x01"
_SLICE_TYPES, _SEQUENCE_PARAMETERS_TYPE = (1, 5), 7
_PROFILES_WITHOUT_CHROMA_FORMAT = (66, 77, 88)
_HEADER_BYTES = 16


class _BitReader:
    """Reads the fields of a NAL unit. Raises `ValueError` past its end."""

    def __init__(self, unit: bytes) -> None:
        self._bits = "".join(f"{byte:08b}" for byte in unit[1:].replace(b"\x00\x00\x03", b"\x00\x00"))

    def read_bits(self, count: int) -> int:
        value, self._bits = int(self._bits[:count], 2), self._bits[count:]
        return value

    def read_golomb(self) -> int:
        return self.read_bits(2 * self._bits.index("1") + 1) - 1


class ReferenceCounter:
    """Follows `frame_num`, which rises by one after each reference frame, in decoding order."""

    def __init__(self, extradata: bytes) -> None:
        is_annex_b = not extradata.startswith(b"\x01")
        self._length_bytes = 0 if is_annex_b else extradata[4] % 4 + 1
        self._frame_num_bits = 0
        self._last_reference: int | None = None
        for unit in extradata.split(_START_CODE) if is_annex_b else [extradata[8:]]:
            if unit and unit[0] % 32 == _SEQUENCE_PARAMETERS_TYPE:
                with suppress(ValueError):
                    self._frame_num_bits = _read_frame_num_bits(_BitReader(unit))

    def follows_gap(self, data: bytes, is_keyframe: bool) -> bool:
        """Take the next packet's `data`, and return whether a reference frame is missing before it."""
        unit = next((unit for unit in self._split_units(data) if unit and unit[0] % 32 in _SLICE_TYPES), b"")
        header, previous = _BitReader(unit[:_HEADER_BYTES]), self._last_reference
        try:
            for _ in ("first_mb_in_slice", "slice_type", "pic_parameter_set_id"):
                header.read_golomb()
            frame_num = header.read_bits(self._frame_num_bits)
        except ValueError:
            return False  # the decoder reports a damaged header
        if unit[0] >> 5:  # nal_ref_idc
            self._last_reference = frame_num
        return (
            not is_keyframe and previous is not None and (frame_num - previous) % 2**self._frame_num_bits > 1
        )

    def _split_units(self, data: bytes) -> Iterator[bytes]:
        if not self._length_bytes:
            yield from data.split(_START_CODE)[1:]
            return
        offset = 0
        while offset < len(data):
            start = offset + self._length_bytes
            offset = start + int.from_bytes(data[offset:start])
            yield data[start : min(offset, start + _HEADER_BYTES)]


def _read_frame_num_bits(parameters: _BitReader) -> int:
    """Return the width of `frame_num` from a sequence parameter set."""
    profile = parameters.read_bits(24) >> 16
    parameters.read_golomb()  # seq_parameter_set_id
    if profile not in _PROFILES_WITHOUT_CHROMA_FORMAT:
        is_444 = parameters.read_golomb() == 3
        if is_444 and parameters.read_bits(1):
            raise ValueError("separate colour planes change the slice header")
        for _ in ("bit_depth_luma", "bit_depth_chroma"):
            parameters.read_golomb()
        has_scaling_lists = parameters.read_bits(2) % 2
        for index in range(has_scaling_lists * (12 if is_444 else 8)):
            scale = 8 * parameters.read_bits(1)  # 0 ends a list
            for _ in range(16 if index < 6 else 64):
                if scale:
                    code = parameters.read_golomb()
                    scale = (scale + (code + 1) // 2 * (1 if code % 2 else -1)) % 256
    return parameters.read_golomb() + 4
