from netmesh.base.limits import MAX_SERVICE_NAME
from netmesh.wire import frames, record


def test_the_stated_overheads_cover_the_largest_frame():
    big = 2**63 - 1
    head = frames.Open(big, b"", "s" * MAX_SERVICE_NAME, big)
    assert len(frames.encode(head)) <= record.MAX_HEAD
    head.body = bytes(frames.MAX_INLINE_BODY)
    overhead = len(frames.encode(head)) - frames.MAX_INLINE_BODY - MAX_SERVICE_NAME
    assert overhead <= frames.FRAME_OVERHEAD


def test_the_layout_is_the_documented_one():
    batch = [frames.Call(2, b"hi", "e", 0), frames.Reply(2, b"", 1), frames.Cancel(4, b"")]
    encoded = bytes.fromhex("93  95 00 02 c4026869 a165 00  95 02 02 c400 01 00  93 04 04 c400")
    assert frames.encode(batch) == encoded
    assert frames.decode_batch(encoded) == batch
