"""Faults, each of which must prove that it took effect before it is healed or the test ends."""

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import Self

from netmesh_harness.backend import Effect, Hosts, Rule, Wires
from netmesh_harness.errors import CheckFailed, HarnessError
from netmesh_harness.machine import Machine

Named = Machine | str
"""A host, or its name."""

_SMALLEST_MTU, _LINK_MTU = 576, 1500
_SHORTEST_DELAY, _LONGEST_DELAY = 0.001, 5


class Meter:
    def __init__(self, name: str, count: Callable[[], int]) -> None:
        self.name = name
        self._count = count

    @property
    def hits(self) -> int:
        """How many packets, or processes, it has met."""
        return self._count()


class Fault(Meter):
    """As a context manager, it heals at the end of the block."""

    def __init__(
        self, name: str, count: Callable[[], int], undo: Callable[[], None], *, proven: bool = False
    ) -> None:
        super().__init__(name, count)
        self.healed = False
        self._undo = undo
        self._proven = proven

    def prove(self) -> None:
        self._proven = self._proven or self.hits > 0
        if not self._proven:
            raise CheckFailed(
                f"the fault '{self.name}' had no effect; "
                "give it traffic or processes to act on, or remove it"
            )

    def heal(self) -> None:
        self._lift()
        self.prove()

    def _lift(self) -> None:
        if not self.healed:
            hits = self.hits
            self._undo()
            self.healed, self._count = True, lambda: hits

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self._lift()
        else:
            self.heal()


class Faults:
    """With no `hosts`, a fault is between all; with one, between it and the rest; with two, between
    those. `one_way` limits it to what the first sends.
    """

    def __init__(
        self, names: Sequence[str], find: Callable[[str], Machine], hosts: Hosts, wires: Wires
    ) -> None:
        self.injected: list[Fault] = []
        self._names = names
        self._find = find
        self._hosts = hosts
        self._wires = wires
        self._delays: dict[Fault, frozenset[tuple[str, str]]] = {}

    def partition(self, *hosts: Named, one_way: bool = False) -> Fault:
        return self._between(Effect.PARTITION, hosts, one_way)

    def block_udp(self, *hosts: Named, one_way: bool = False) -> Fault:
        return self._between(Effect.BLOCK_UDP, hosts, one_way)

    def loss(self, percent: float, *hosts: Named, one_way: bool = False) -> Fault:
        return self._between(Effect.LOSS, hosts, one_way, _share(percent))

    def duplication(self, percent: float, *hosts: Named, one_way: bool = False) -> Fault:
        return self._between(Effect.DUPLICATION, hosts, one_way, _share(percent))

    def reordering(self, percent: float, *hosts: Named, one_way: bool = False) -> Fault:
        """Send that share of the datagrams down a slow lane, where others overtake them."""
        return self._between(Effect.REORDERING, hosts, one_way, _share(percent))

    def bandwidth(self, bits_per_second: int, *hosts: Named, one_way: bool = False) -> Fault:
        """Limit what each receiver gets."""
        if bits_per_second < 8000:
            raise HarnessError(f"{bits_per_second} bits a second is too slow; give 8000 or more")
        return self._between(Effect.BANDWIDTH, hosts, one_way, bits_per_second)

    def delay(self, seconds: float, *hosts: Named, one_way: bool = False) -> Fault:
        """Hold each packet for this long, so a round trip grows by twice as much."""
        if not _SHORTEST_DELAY <= seconds <= _LONGEST_DELAY:
            raise HarnessError(
                f"{seconds} is no delay; give seconds, {_SHORTEST_DELAY} to {_LONGEST_DELAY}"
            )
        pairs = self._pairs(hosts, one_way)
        for other, delayed in self._delays.items():
            if pairs & delayed and not other.healed:
                raise HarnessError(f"a path has one delay; heal the fault '{other.name}' first")
        fault = self._between(Effect.DELAY, hosts, one_way, seconds)
        self._delays[fault] = pairs
        return fault

    def mtu(self, size: int, *receivers: Named) -> Fault:
        """Narrow the last hop to these hosts, or to all."""
        if not _SMALLEST_MTU <= size < _LINK_MTU:
            raise HarnessError(f"{size} is no narrow MTU; give {_SMALLEST_MTU} to {_LINK_MTU - 1}")
        return self._inject(f"MTU {size}", Rule(Effect.MTU, self._towards(receivers), size))

    def drop_fragments(self, *receivers: Named) -> Fault:
        """The back end proves this one with a probe, since good programs send no fragments."""
        rule = Rule(Effect.DROP_FRAGMENTS, self._towards(receivers))
        return self._inject(rule.effect.value, rule, proven=True)

    def change_address(self, host: Named) -> Fault:
        """For good. Its hits are the packets that reach the new address."""
        host = self._machine(host)
        self._wires.move(host.name)
        return self._inject(f"{host.name} moved", Rule(Effect.COUNT, self._towards([host])))

    def pause(self, host: Named) -> Fault:
        host = self._machine(host)

        def freeze(frozen: bool) -> None:
            self._hosts.freeze(host.name, frozen)
            host.paused = frozen

        if host.paused:
            raise HarnessError(f"{host.name} is paused already; heal that fault first")
        running = len(host.running())
        freeze(True)
        return self._keep(Fault(f"{host.name} paused", lambda: running, lambda: freeze(False)))

    def kill(self, host: Named) -> Fault:
        """Kill every process of the host. Its files stay, for `Process.restart`."""
        host = self._machine(host)
        if host.paused:
            raise HarnessError(f"{host.name} is paused; heal that fault before killing it")
        running = host.running()
        self._hosts.kill(host.name)
        for process in running:
            process.wait()
        return self._keep(Fault(f"{host.name} killed", lambda: len(running), lambda: None))

    def count(self, *hosts: Named, one_way: bool = False, min_size: int = 0) -> Meter:
        """No fault: count IP packets, to show which path was taken."""
        rule = Rule(Effect.COUNT, self._pairs(hosts, one_way), min_size)
        self._wires.add(rule)
        return Meter(rule.effect.value, lambda: self._wires.hits(rule))

    def prove(self) -> None:
        for fault in self.injected:
            fault.prove()

    def _machine(self, host: Named) -> Machine:
        return host if isinstance(host, Machine) else self._find(host)

    def _named(self, hosts: Sequence[Named]) -> list[str]:
        return [self._machine(host).name for host in hosts]

    def _between(
        self, effect: Effect, hosts: Sequence[Named], one_way: bool, amount: float = 0
    ) -> Fault:
        ends = (" -> " if one_way else " <-> ").join(self._named(hosts)) or "all hosts"
        name = f"{effect.value}{f' {amount:g}' if amount else ''}: {ends}"
        return self._inject(name, Rule(effect, self._pairs(hosts, one_way), amount))

    def _inject(self, name: str, rule: Rule, *, proven: bool = False) -> Fault:
        wires = self._wires
        wires.add(rule)
        return self._keep(
            Fault(name, lambda: wires.hits(rule), lambda: wires.remove(rule), proven=proven)
        )

    def _keep(self, fault: Fault) -> Fault:
        self.injected.append(fault)
        return fault

    def _pairs(self, hosts: Sequence[Named], one_way: bool) -> frozenset[tuple[str, str]]:
        names = self._named(hosts)
        pairs = frozenset(
            pair
            for pair in permutations(self._names, 2)
            if set(names) <= set(pair) and (not one_way or [pair[0]] == names[:1])
        )
        if not pairs or len(set(names)) < len(names):
            raise HarnessError(
                "no traffic fits this fault; name one host or two different ones, "
                "in a topology of at least two"
            )
        return pairs

    def _towards(self, receivers: Sequence[Named]) -> frozenset[tuple[str, str]]:
        names = self._named(receivers) or self._names
        return frozenset(pair for pair in self._pairs((), False) if pair[1] in names)


def _share(percent: float) -> float:
    if not 0.01 <= percent <= 100:
        raise HarnessError(f"{percent} is no share of the packets; give a percentage, 0.01 to 100")
    return percent
