import subprocess
import sys

from loadtests import launch


def test_the_command_runs_the_named_users_and_writes_their_reports(tmp_path):
    flags = ["--users=2", "--pace=5", "--run-time=1", "--sizes=70000", f"--reports={tmp_path}"]
    # Two sizes of reply, of which only the larger can meet the threshold at this pace.
    command = [sys.executable, "-m", "loadtests", "RpcUser", "ChurnUser", "--min-mbps=0.005"]
    done = subprocess.run([*command, *flags], capture_output=True, text=True)
    assert done.returncode == 1
    assert "\nFailed: churn. " in done.stdout
    for stage, name in {"rpc-70000": "echo 70000 B", "churn": "echo"}.items():
        row, _ = launch.read_report(tmp_path / stage)
        assert (row["Name"], row["Failure Count"]) == (name, "0")


def test_every_user_gets_its_echo(locust):
    with launch.echo_mesh(with_tool=True) as target:
        outcome = locust(*target, "--users=4", "--pace=5", "--sizes=1")
    assert outcome.status == 0, outcome.log
    assert {row["Type"]: float(row["Average Content Size"]) for row in outcome.rows()[:-1]} == {
        "rpc": 1,
        "stream": 4 << 20,
        "churn": 64,
        "mcp": 64,
    }


def test_a_tools_reply_is_checked(locust, tmp_path):
    (tmp_path / "arguments").write_text('{\n"text": "sunny"\n}')
    with launch.echo_mesh(with_tool=True) as target:
        request = f"--request=@{tmp_path / 'arguments'}"
        outcome = locust(*target, "--capability=echo", request, "--expect-regex=^rain", "McpUser")
    assert (outcome.status, outcome.errors) == (1, {"wrong reply"})
    assert "sunny" not in outcome.log


def test_a_streams_reply_is_checked(locust, faulty):
    outcome = locust(*faulty.flags, "--service=lose_an_item", "StreamUser")
    assert (outcome.status, outcome.errors) == (1, {"wrong reply"})
