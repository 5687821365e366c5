import contextlib
import io
import json
import os
import pty

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from netmesh.base.text import printable
from netmesh.cli import human_output
from netmesh.cli.options import FORMATS
from netmesh.cli.output import Output

TEXT = st.text(
    st.sampled_from('a é日\x1b\x07\n\r\t\x7f\x85\x9b\u202e\u2028\ud800[]\\"/:'), max_size=6
)
VALUES = st.recursive(
    TEXT | st.none() | st.booleans() | st.integers(0, 2**64),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


def printed(format, value, how=Output.show, **options):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())) as stdout:
        how(Output(format), value, **options)
    return stdout.buffer.getvalue().decode()


def on_terminal(cli, *line, env=None):
    ours, theirs = pty.openpty()
    with cli.start(*line, stdout=theirs, env=env), os.fdopen(ours, "rb", buffering=0) as screen:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # Linux reports the end of a terminal as EIO.
            while chunk := screen.read(4096):
                shown += chunk
    return shown.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("format", FORMATS)
@given(value=VALUES, how=st.sampled_from([Output.show, Output.event]))
def test_no_value_can_control_a_terminal(format, value, how):
    for line in printed(format, value, how).replace("\t", " ").split("\n"):
        assert printable(line) == line


@pytest.mark.parametrize(
    ("format", "load"), [("json", json.loads), ("ndjson", json.loads), ("yaml", yaml.safe_load)]
)
@given(value=VALUES)
def test_machine_formats_keep_the_value(format, load, value):
    assert load(printed(format, value)) == value


EVENT = {"event": "wrapped", "connection": {"bind": "[::]:7"}, "tools": ["a", "b"], "skipped": []}


def test_events():
    compact = json.dumps(EVENT, separators=(",", ":")) + "\n"
    assert [printed(f, EVENT, Output.event) for f in (None, "json", "ndjson")] == [compact] * 3
    assert list(yaml.safe_load_all(printed("yaml", EVENT, Output.event) * 2)) == [EVENT] * 2
    assert printed("text", EVENT, Output.event) == (
        'wrapped connection.bind=[::]:7 tools="a, b" skipped=-\n'
    )


def test_text():
    assert printed("text", {"a": {"b": True}, "c": None}) == "a.b: true\nc: -\n"
    assert printed("text", [{"a": 1}, {"a": "x\ty", "b": 2}]) == "1\t-\nx\\ty\t2\n"
    assert printed("text", []) == ""


def test_people_can_get_another_view():
    assert printed("table", {"a": 1}, human="one\ntwo") == "one\ntwo\n"
    assert printed("ndjson", {"a": 1}, human="one") == '{"a":1}\n'


def test_a_narrow_table_wraps_prose_but_keeps_ids_whole_and_reads_no_markup(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    cap_id = "5691133029820743352/get_current_time"
    shown = printed(
        "table", [{"cap_id": cap_id, "description": "[red]x[/] :smile: " + "word " * 9}]
    )
    assert cap_id in shown
    assert "[red]x[/] :smile:" in shown
    assert shown.count("word") == 9
    assert max(map(len, shown.splitlines())) <= 60


def test_a_terminal_gets_a_table_styled_unless_asked_not_to(cli):
    cli.json("mcp", "pin", "approve", "1/echo")
    assert "\x1b[1m" in on_terminal(cli, "mcp", "pin", "list")
    plain = on_terminal(cli, "mcp", "pin", "list", "--no-color")
    assert plain == on_terminal(cli, "mcp", "pin", "list", env={"NO_COLOR": "1"})
    header, _, row = plain.splitlines()
    assert (header.split(), row.split()) == (["CAP_ID", "STATE"], ["1/echo", "approved"])


def test_people_are_shown_dates():
    record = {"expires_at": 1_800_000_000, "renew_at": None, "uses": 1_800_000_000}
    shown = human_output.line(record)
    assert shown.startswith("expires_at=2027-01-15T08:00:00Z renew_at=")
    assert shown.endswith("uses=1800000000")
