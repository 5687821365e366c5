"""An OpenSSH server on loopback that knows only the run's own keys."""

import getpass
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from loadtests.bench.processes import await_listener, free_port, output_of, started


@contextmanager
def server() -> Iterator[str]:
    """Yields the command that logs in to it, as rsync's `-e` takes it."""
    home, port = Path.cwd(), free_port()
    for name in ("ssh_host", "ssh_user"):
        output_of("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", name)
    Path("known_hosts").write_text(f"[127.0.0.1]:{port} {Path('ssh_host.pub').read_text()}")
    Path("sshd_config").write_text(
        f"""ListenAddress 127.0.0.1:{port}
        HostKey {home}/ssh_host
        AuthorizedKeysFile {home}/ssh_user.pub
        AuthenticationMethods publickey
        PidFile none
        StrictModes no
        PermitUserRC no
        LogLevel FATAL
        # The user's own start-up files would be counted against rsync.
        SetEnv HOME={home}
        """
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(0o755, exist_ok=True)  # Debian's service makes it.
    with started([shutil.which("sshd"), "-D", "-e", "-f", home / "sshd_config"]):
        await_listener(port)
        options = "-o BatchMode=yes -o IdentitiesOnly=yes -o UserKnownHostsFile=known_hosts"
        yield f"ssh -F none -i ssh_user -p {port} -l {getpass.getuser()} {options}"
