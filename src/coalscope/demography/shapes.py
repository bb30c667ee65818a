"""The shape of a history: a rooted tree of populations, and events on its branches.

A branch is named by the numbers of the populations that descend from it, and so are parameters:
N0 is the size of population 0 today, and T01 the time at which 0 and 1 split. Shapes that share a
branch thus share its parameters' names, and one's estimates can start another's fit.
"""

import itertools as it
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

from coalscope.core.text import joined
from coalscope.demography.catalogue import Entry, Sketch, deme, epoch, unused

Branch = tuple[int, ...]

STEP, GROWTH = "size-change", "growth"
SYMMETRIC, ONE_WAY, CONTACT = "migration", "one-way", "secondary-contact"
PULSE, GHOST = "admixture", "unsampled"
MIGRATIONS = (SYMMETRIC, ONE_WAY, CONTACT)
FLOWS = (*MIGRATIONS, PULSE, GHOST)
KINDS = (STEP, GROWTH, *FLOWS)


def label(branch: Branch) -> str:
    return "".join(map(str, branch))


def ancestor(branch: Branch, names: Sequence[str]) -> str:
    """A branch in words."""
    own = [names[i] for i in branch]
    if len(own) == len(names) > 2:
        return "the ancestor of all"
    return f"the ancestor of {joined(own)}" if own[1:] else own[0]


class Event(NamedTuple):
    """Genes flow into `branch` from `source`, or the size of `branch` changes."""

    kind: str
    branch: Branch
    source: Branch = ()  # for an unsampled population, the branch that it split from
    rank: int = 0  # among the branch's steps in size, from the most recent

    @classmethod
    def flow(cls, kind: str, branch: Branch, source: Branch) -> Self:
        """An event of gene flow. Where genes go both ways, the two branches are sorted."""
        both_ways = kind in (SYMMETRIC, CONTACT)
        return cls(kind, *(sorted([branch, source]) if both_ways else [branch, source]))  # type: ignore[arg-type]

    @property
    def ways(self) -> list[tuple[Branch, Branch]]:
        """The destination and the source of a flow, for each direction that it has."""
        back = [(self.source, self.branch)] if self.kind in (SYMMETRIC, CONTACT) else []
        return [(self.branch, self.source), *back]

    @property
    def _suffix(self) -> str:
        if self.kind in FLOWS:
            return f"{label(self.branch)}_{label(self.source)}"
        return label(self.branch) + ("g" if self.kind == GROWTH else "abcdef"[self.rank])

    @property
    def amount(self) -> str:
        """The name of its rate, its proportion, or the size before it."""
        letter = {SYMMETRIC: "M", ONE_WAY: "m", CONTACT: "c", PULSE: "f", GHOST: "u"}
        return letter.get(self.kind, "N") + self._suffix

    @property
    def time(self) -> str | None:
        """The name of its time, unless it lasts as long as its branches do."""
        if self.kind == STEP:
            return f"T{self._suffix}"
        return f"T{self.amount}" if self.kind in (CONTACT, PULSE, GHOST) else None

    @property
    def origin(self) -> str:
        """The name of the time at which an unsampled population began."""
        return f"S{self.amount}"

    @property
    def times(self) -> list[str]:
        return [*filter(None, [self.time]), *[self.origin] * (self.kind == GHOST)]

    def words(self, names: Sequence[str]) -> str:
        own, other = ancestor(self.branch, names), self.source and ancestor(self.source, names)
        return {
            STEP: f"{'an earlier' if self.rank else 'a'} change in the size of {own}",
            GROWTH: f"exponential change in the size of {own}",
            SYMMETRIC: f"migration between {own} and {other}",
            ONE_WAY: f"migration into {own} from {other}",
            CONTACT: f"secondary contact between {own} and {other}",
            PULSE: f"admixture into {own} from {other}",
            GHOST: f"admixture into {own} from an unsampled population that split from {other}",
        }[self.kind]

    def meanings(self, names: Sequence[str]) -> dict[str, str]:
        words = self.words(names)
        what = "rate of" if self.kind in MIGRATIONS else "proportion of"
        found = {self.amount: f"{what if self.kind in FLOWS else 'size before'} {words}"}
        if self.time:
            found[self.time] = f"{'start' if self.kind == CONTACT else 'time'} of {words}"
        return found | ({self.origin: "when that population split"} if self.kind == GHOST else {})


class Shape(NamedTuple):
    branches: tuple[Branch, ...]  # each after its ancestors
    events: tuple[Event, ...] = ()

    @classmethod
    def of(cls, branches: Iterable[Branch], events: Iterable[Event] = ()) -> Self:
        """A shape with its branches and events sorted, so that equal shapes compare equal."""
        return cls(tuple(sorted(set(branches), key=lambda x: (-len(x), x))), tuple(sorted(events)))

    def changed(self, add: Iterable[Event] = (), drop: Sequence[Event] = ()) -> Self:
        return self.of(self.branches, {x for x in self.events if x not in drop} | set(add))

    @property
    def flows(self) -> tuple[Event, ...]:
        return tuple(x for x in self.events if x.kind in FLOWS)

    @property
    def outline(self) -> Self:
        """The shape without its changes of size."""
        return self._replace(events=self.flows)

    @property
    def splits(self) -> list[Branch]:
        return [x for x in self.branches if x[1:]]

    def parent(self, branch: Branch) -> Branch | None:
        return next((x for x in reversed(self.branches) if set(branch) < set(x)), None)

    def children(self, branch: Branch) -> list[Branch]:
        return sorted(x for x in self.branches if self.parent(x) == branch)

    def steps(self, branch: Branch) -> list[Event]:
        return [x for x in self.events if (x.kind, x.branch) == (STEP, branch)]

    def is_within(self, other: "Shape") -> bool:
        """Whether `other` only adds to this. An unsampled source may split as late as its pulse."""
        pulses = [x._replace(kind=PULSE) for x in other.events if x.kind == GHOST]
        return self.branches == other.branches and {*self.events} <= {*other.events, *pulses}

    def ends(self, branch: Branch) -> tuple[str | None, str | None]:
        """The names of its latest and earliest times, unless those are today and never."""
        parent = self.parent(branch)
        return f"T{label(branch)}" if branch[1:] else None, f"T{label(parent)}" if parent else None

    def span(self, values: Mapping[str, float], *branches: Branch) -> tuple[float, float]:
        """The latest and earliest times at which all these branches live."""
        late, early = zip(*map(self.ends, branches))
        return (
            max(values[x] if x else 0.0 for x in late),
            min(values[x] if x else math.inf for x in early),
        )

    def newick(self, names: Sequence[str], branch: Branch = ()) -> str:
        children = self.children(branch := branch or self.branches[0])
        inner = ",".join(self.newick(names, x) for x in children)
        return f"({inner})" if children else names[branch[0]]

    def meanings(self, names: Sequence[str]) -> dict[str, str]:
        """Each parameter, in words."""
        found = {}
        for branch in sorted(self.branches, key=len):
            found[f"N{label(branch)}"] = f"size of {ancestor(branch, names)}"
            if children := self.children(branch):
                sides = (joined(names[i] for i in x) for x in children)
                found[f"T{label(branch)}"] = f"time of the split of {' from '.join(sides)}"
        return found | {k: x for event in self.events for k, x in event.meanings(names).items()}

    def sketch(self, demes: Sequence[str], values: Mapping[str, float]) -> Sketch:
        """With the populations in `demes`, and starting at `values`."""
        names = {
            x: unused(f"ancestor{label(x)}", *demes) if x[1:] else demes[x[0]]
            for x in self.branches
        }
        entries = []
        for branch in self.branches:
            origin = {"ancestors": [names[x]]} if (x := self.parent(branch)) else {}
            entries.append(deme(names[branch], *self._epochs(branch), **origin))
        migrations, pulses = list[Entry](), list[Entry]()
        for event in self.flows:
            own, source = names[event.branch], names[event.source]
            if event.kind == GHOST:
                assert event.time
                life = epoch(f"N{label(event.source)}", until=event.time)
                origin = {"ancestors": [source], "start_time": event.origin}  # type: ignore[dict-item]
                entries.append(deme(source := unused("unsampled", *demes), life, **origin))
            if event.kind in MIGRATIONS:
                migrations.append(_migration(event, own, source))
            else:
                when = {"proportions": [event.amount], "time": event.time}
                pulses.append({"sources": [source], "dest": own} | when)
        starts: dict[str, Any] = {name: values[name] for name in self.meanings(demes)}
        return Sketch(*entries, migrations=migrations, pulses=pulses, **starts)

    def _epochs(self, branch: Branch) -> list[Entry]:
        size, end = f"N{label(branch)}", self.ends(branch)[0] or 0
        last = epoch(size, until=end)
        if (growth := Event(GROWTH, branch)) in self.events:
            last = epoch(growth.amount, until=end, to=size)
        return [*(epoch(x.amount, until=x.time or 0) for x in reversed(self.steps(branch))), last]

    def orders(self) -> Iterator[tuple[str, str]]:
        """Pairs of times (later, earlier) that keep each secondary contact within its branches."""
        for event in (x for x in self.events if x.kind == CONTACT):
            assert event.time
            for late, early in map(self.ends, (event.branch, event.source)):
                yield from [(late, event.time)] if late else []
                yield from [(event.time, early)] if early else []


def _migration(event: Event, own: str, source: str) -> Entry:
    if event.kind == ONE_WAY:
        return {"dest": own, "source": source, "rate": event.amount}
    since = {"start_time": event.time} if event.time else {}
    return {"demes": [own, source], "rate": event.amount} | since


def trees(populations: int) -> list[Shape]:
    """Every rooted tree whose splits are in two."""

    def below(branch: Branch) -> list[list[Branch]]:
        rest = branch[1:]
        sides = (x for size in range(len(rest)) for x in it.combinations(rest, size))
        halves = [((branch[0], *x), tuple(i for i in rest if i not in x)) for x in sides]
        found = [[branch, *a, *b] for x, y in halves for a in below(x) for b in below(y)]
        return found or [[branch]]

    return [*map(Shape.of, below(tuple(range(populations))))]
