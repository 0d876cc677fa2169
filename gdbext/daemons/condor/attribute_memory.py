"""The memory of ClassAds by the name of the attribute, and whose jobs hold the largest."""

import array
import collections
from typing import Counter, Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from gdbext.base import console, units
from gdbext.base.errors import Unreadable
from gdbext.base.problems import NOTE, Problems
from gdbext.daemons.condor import queue
from gdbext.daemons.condor.class_ads import ClassAds
from gdbext.heap.glibc.blocks import Blocks

_AD_VTABLE = "_ZTVN7classad7ClassAdE"
_MOST_EXAMPLES = 64
_LARGE_SHARE = 0.1  # of the largest value, from which a job counts as holding the attribute
_MOST_BEING_CHANGED = 2  # by its one thread: a job's ad, and its cluster's
_OUTSIDE, _UNKNOWN = 0, -1  # the cluster of an ad that is not in the queue, and of one whose id was not found


class Attribute(NamedTuple):
    name: str
    ads: int
    blocks: int
    bytes: int


class Holder(NamedTuple):
    """A cluster's part of an attribute."""

    cluster_id: Optional[int]  # None for the ads outside the queue, or if the ids were not found
    in_queue: bool
    user: Optional[str]
    jobs: int  # whose value is among the large ones; without a cluster, ads
    bytes: int


class _Values:
    """Those of one name, in the order of their ads."""

    def __init__(self, name: str) -> None:
        self.name, self.blocks = name, 0
        self.ads, self.addresses, self.bytes = array.array("Q"), array.array("Q"), array.array("Q")


class AttributeMemory:
    """A value that the cache shares is charged to the first cluster that has it."""

    def __init__(self, jobs: queue.Queue, blocks: Blocks) -> None:
        target, offset = blocks.target, jobs.id_offset
        queued = [*(jobs.clusters or ()), *(jobs.jobs or ())]
        # A program that uses a library's vtable has its own copy.
        modules = filter(None, [target.modules.executable, *target.modules.named("libclassad")])
        vtables = filter(None, (module.symbol(_AD_VTABLE) for module in modules))
        others = [
            b.address for each in vtables for b in blocks.starting_with(each.address + 2 * target.arch.word)
        ]
        self._ids = {ad: jobs.ids(ad, offset) if offset else (_UNKNOWN, 0) for ad in queued}
        self._jobs = collections.Counter(cluster for cluster, proc in self._ids.values() if proc >= 0)
        self._values: Dict[str, _Values] = {}  # ClassAds ignore the case of a name
        self._unread_ads = 0
        self._ads = ClassAds(blocks, queued[:_MOST_EXAMPLES] + others[:_MOST_EXAMPLES])
        try:
            self._read(sorted(queued, key=lambda ad: self._ids.get(ad, (0, 0))) + others)
        finally:
            console.progress(None)

    def _read(self, ads: List[int]) -> None:
        reader = self._ads
        for number, ad in enumerate(ads):
            if not reader.claim(ad):
                continue
            console.progress(f"reading ClassAds: {number:,} of {len(ads):,}")
            try:
                for name, address in reader.attributes(ad):
                    values = self._values.get(name.lower()) or self._values.setdefault(
                        name.lower(), _Values(name)
                    )
                    blocks, size = reader.weigh(address)
                    values.blocks += blocks
                    values.ads.append(ad)
                    values.addresses.append(address)
                    values.bytes.append(size)
            except Unreadable:
                reader.has_damage = True
            self._unread_ads += reader.has_damage
            reader.has_damage = False

    def attributes(self, problems: Problems) -> List[Attribute]:
        """The largest first."""
        message = f"the attributes of {units.plural(self._unread_ads, 'ClassAd')} could not all be read"
        if self._unread_ads > _MOST_BEING_CHANGED:
            problems.gap(
                "ads-unread",
                message,
                "They are damaged, or laid out otherwise. `heap-check` looks for damage.",
            )
        elif self._unread_ads:
            problems.find(
                "ads-unread", NOTE, message, "They were being changed, or are damaged. Run it again."
            )
        found = (
            Attribute(each.name, len(each.ads), each.blocks, sum(each.bytes))
            for each in self._values.values()
        )
        return sorted(found, key=lambda each: (-each.bytes, each.name))

    def holders(self, name: str) -> List[Holder]:
        """The largest first."""
        values = self._values[name.lower()]
        shared = list(map(self._ads.shared_part, values.addresses))
        weights: Counter[int] = collections.Counter()
        for part, size in zip(shared, values.bytes):
            weights[part] = max(weights[part], size)
        least = _LARGE_SHARE * max(weights.values())
        sizes: Counter[int] = collections.Counter()
        large, own, inherited = sizes.copy(), sizes.copy(), set()
        for ad, part, size in zip(values.ads, shared, values.bytes):
            cluster, proc = self._ids.get(ad, (_OUTSIDE, 0))
            sizes[cluster] += size
            own[cluster] += proc >= 0
            large[cluster] += proc >= 0 and weights[part] >= least
            inherited |= {cluster} if proc < 0 and weights[part] >= least else set()
        for cluster in inherited:
            large[cluster] += self._jobs[cluster] - own[cluster]
        counted = [cluster for cluster, _ in sizes.most_common() if large[cluster] or cluster in inherited]
        users = dict(self._users(set(counted)))
        return [
            Holder(each if each > 0 else None, each != _OUTSIDE, users.get(each), large[each], sizes[each])
            for each in counted
        ]

    def people(self) -> Set[str]:
        """The owners of all clusters."""
        return {user for _, user in self._users({cluster for cluster, _ in self._ids.values()}) if user}

    def _users(self, clusters: Set[int]) -> Iterator[Tuple[int, Optional[str]]]:
        owners, left = self._values.get("owner"), clusters - {_OUTSIDE, _UNKNOWN}
        for ad, address in zip(owners.ads, owners.addresses) if owners else ():
            cluster = self._ids.get(ad, (_OUTSIDE, 0))[0]
            if cluster in left:
                left.remove(cluster)
                yield cluster, self._ads.text(address)
