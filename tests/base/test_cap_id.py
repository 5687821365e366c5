import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh.base.cap_id import CapId
from netmesh.base.errors import UsageError


@given(st.integers(0, 2**64 - 1), st.sampled_from(["{}", "0x{:x}", " 0X{:016X} ", "{:020}"]))
def test_every_spelling_of_a_node_id_is_one_provider(node_id, spelling):
    cap_id = CapId.parse(spelling.format(node_id) + "/acme/Search\r\n")
    assert (cap_id.node_id, cap_id.tool_id) == (node_id, "acme/Search")
    assert str(cap_id) == f"{node_id}/acme/Search"


@pytest.mark.parametrize("provider", ["org:acme", "-1", str(2**64), "0x"])
def test_other_providers_stay_text(provider):
    cap_id = CapId.parse(f"{provider}/echo")
    assert (cap_id.provider, cap_id.node_id) == (provider, None)


@pytest.mark.parametrize("text", ["", "echo", "/echo", "1/", " / "])
def test_both_parts_are_needed(text):
    with pytest.raises(UsageError, match="PROVIDER/TOOL"):
        CapId.parse(text)


@given(st.text(), st.text())
def test_the_normal_form_is_stable(provider, tool):
    try:
        cap_id = CapId.parse(f"{provider}/{tool}")
    except UsageError:
        return
    assert CapId.parse(str(cap_id)) == cap_id
