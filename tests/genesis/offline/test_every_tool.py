"""Each story uses a few domains as a user would. Between them they run every offline tool."""

import pytest

from netmesh.genesis import offline
from tests.genesis.offline import stories_of_authorities, stories_of_governance, stories_of_parties
from tests.support.genesis import disposable_authority
from tests.support.genesis_offline import Offline

STORIES = [
    story
    for module in (stories_of_parties, stories_of_governance, stories_of_authorities)
    for name, story in vars(module).items()
    if name.startswith("story_")
]


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    """Tells a story once, and returns the tools that gave it a result."""
    ran = {}
    with disposable_authority(tmp_path_factory.mktemp("authority"), tls=False) as authority:

        def tell(story):
            if story not in ran:
                with Offline(tmp_path_factory.mktemp("story"), workspace=".") as tools:
                    tools.authority = authority
                    story(tools)
                ran[story] = tools.ran
            return ran[story]

        yield tell


@pytest.mark.parametrize("story", STORIES)
def test_story(told, story):
    assert told(story)


def test_the_stories_run_every_tool(told):
    assert set().union(*map(told, STORIES)) == {tool.name for tool in offline.TOOLS}
    assert len(offline.TOOLS) == 143
