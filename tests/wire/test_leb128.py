import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh.wire import leb128


def test_known_encodings():
    assert [leb128.encode(n).hex() for n in (0, 127, 128, 300)] == ["00", "7f", "8001", "ac02"]


@given(st.integers(0, leb128.MAX_NUMBER), st.binary(max_size=200), st.data())
def test_values_come_back_and_any_truncation_is_noticed(number, text, data):
    encoded = leb128.encode(number) + leb128.sized(text)
    reader = leb128.Reader(encoded)
    assert (reader.number(), reader.sized(), reader.at_end) == (number, text, True)
    short = leb128.Reader(encoded[: data.draw(st.integers(0, len(encoded) - 1))])
    with pytest.raises(leb128.Malformed, match="ends early"):
        (short.number(), short.sized())


@pytest.mark.parametrize("data", [b"\xff" * 9 + b"\x02", b"\x80" * 10 + b"\x00"])
def test_a_number_past_64_bits_is_refused(data):
    with pytest.raises(leb128.Malformed, match="longer than 64 bits"):
        leb128.Reader(data).number()


@pytest.mark.parametrize("number", [-1, 2**64])
def test_only_unsigned_64_bit_numbers_are_encoded(number):
    with pytest.raises(ValueError, match="unsigned"):
        leb128.encode(number)
