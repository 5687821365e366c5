"""What the `netdb` commands share: which store they use, and how they read and list."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from netmesh.base import paths
from netmesh.base.ids import parse_id
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import InspectTarget, OptionGroup, argument, option
from netmesh.cli.plan import LocalPlan, Place
from netmesh.cli.values import parse_unsigned

if TYPE_CHECKING:
    from netmesh.store.netdb.records import Change, Memory, Task
    from netmesh.store.netdb.store import NetDb

RecordId = Annotated[str, argument("ID", "A 64-bit id, in decimal or as 0x hex.")]


@dataclass(frozen=True)
class StoreOptions(OptionGroup):
    store: Annotated[
        str | None,
        option(
            "--store",
            "DIR",
            "The store. Default: the profile's netdb, else this user's netdb directory.",
        ),
    ] = None
    origin: Annotated[
        str, option("--origin", "ID", "The origin that the store is restored under.")
    ] = "0"
    inspect_target: InspectTarget = False


@dataclass(frozen=True)
class ListOptions(OptionGroup):
    text: Annotated[
        str, option("--text", "TEXT", "Only those that hold this text, in any letter case.")
    ] = ""
    after: Annotated[str | None, option("--after", "ID", "Only those with a greater id.")] = None
    limit: Annotated[str | None, option("--limit", "N", "At most this many.")] = None

    def window(self) -> tuple[int | None, int | None]:
        return (
            None if self.after is None else parse_id(self.after, "--after"),
            None if self.limit is None else parse_unsigned(self.limit, "--limit"),
        )


@dataclass(frozen=True)
class StorePlan(LocalPlan):
    origin: int = 0

    @classmethod
    def resolve(
        cls,
        invocation: Invocation,
        options: StoreOptions,
        *,
        source: Place | None = None,
        destination: Place | None = None,
    ) -> "StorePlan":
        store = Place.chosen(options.store, paths.netdb())
        if options.store is None and invocation.profile.netdb:
            store = Place(invocation.profile.netdb, "profile")
        return cls(source, destination, store, origin=parse_id(options.origin, "--origin"))

    @property
    def directory(self) -> str:
        assert self.store
        return self.store.path

    def open(self, *, create: bool = False) -> "NetDb":
        from netmesh.store.netdb.store import NetDb

        return NetDb(self.directory, origin=self.origin, create=create)

    def report(self, invocation: Invocation) -> dict[str, object]:
        return {"store": self.directory} | super().report(invocation)  # The original's order.


def write(
    invocation: Invocation,
    options: StoreOptions,
    id: str,
    change: "Callable[[NetDb, int], Change]",
    *,
    create: bool = False,
) -> object:
    plan = StorePlan.resolve(invocation, options)
    if options.inspect_target:
        return plan
    number = parse_id(id, "ID")
    with plan.open(create=create) as db:
        return change(db, number)._asdict()


def listing(
    invocation: Invocation,
    options: StoreOptions,
    records: "Callable[[NetDb], Iterator[Task | Memory]]",
) -> object:
    plan = StorePlan.resolve(invocation, options)
    if options.inspect_target:
        return plan
    with plan.open() as db:
        invocation.output.show(record._asdict() for record in records(db))
    return None
