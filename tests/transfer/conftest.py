import pytest

from netmesh import Mesh
from netmesh.node.transfer import serve_store
from netmesh.store.content import ContentStore
from tests.support.sim import PSK


class Recording(ContentStore):
    """Keeps the holder's own record of the reads that it served."""

    def __init__(self, directory):
        super().__init__(directory)
        self.reads = []

    def read(self, hashes):
        self.reads.append(hashes)
        return super().read(hashes)


@pytest.fixture
def store(tmp_path):
    with Recording(tmp_path / "store") as opened:
        yield opened


@pytest.fixture
async def holder(store):
    async with Mesh(psk=PSK, bind="127.0.0.1:0") as mesh, serve_store(mesh, store) as serving:
        mesh.serving = serving
        yield mesh


@pytest.fixture
async def receive(holder, tmp_path):
    """Runs `recv_blob` or `recv_dir` as the holder's identity, into `inbox/out`."""
    async with Mesh(psk=PSK, bind="127.0.0.1:0", identity=holder.identity) as mesh:
        peer = await mesh.connect(holder.contact)

        def run(function, ref, **options):
            return function(mesh, ref, run.out, holders=[peer], **options)

        run.out, run.peer = tmp_path / "inbox" / "out", peer
        run.out.parent.mkdir()
        yield run
