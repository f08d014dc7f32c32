"""Gives each sample its side of the split. What is placed stays placed, and what has one source stays together."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from core.datasets.items import Item, ItemFile
from core.datasets.projects.split import Split


def source_of(item: Item) -> str:
    return item.lineage.source or item.name


class SourceSides:
    """For samples with no group. Fill it with what is placed already, and then ask for each item's sides."""

    def __init__(self, split: Split, path_of: Callable[[Item, ItemFile], str]) -> None:
        self._split, self._path_of = split, path_of
        self.of_source: defaultdict[str, set[str]] = defaultdict(set)
        """A source has several only if it was split by file, as by an earlier version. It then goes on so."""
        self.of_file: dict[tuple[str, str], str] = {}
        self.of_content: dict[str, str] = {}

    def draw(self, wanted: Iterable[tuple[Item, Sequence[ItemFile]]]) -> None:
        """Give a side to each source that has none. That of a single file is the side of its content."""
        by_source: defaultdict[str, list[tuple[Item, ItemFile]]] = defaultdict(list)
        for item, files in wanted:
            by_source[source_of(item)] += [(item, file) for file in files]
        for source, samples in by_source.items():
            if samples and not (self._split.is_by_file or self.of_source[source]):
                self.of_source[source] = self._first_sides(samples)

    def side_of(self, item: Item, file: ItemFile) -> str:
        sides = self.of_source[source_of(item)]
        if len(sides) == 1 and not self._split.is_by_file:
            return next(iter(sides))
        known = self.of_file.get((item.name, file.name)) or self.of_content.get(file.digest)
        return known or self._split.side_of_file(self._path_of(item, file))

    def _first_sides(self, samples: Sequence[tuple[Item, ItemFile]]) -> set[str]:
        """A copy, or a file that was moved, follows its content. A shared stretch of silence makes no copy."""
        known = [self.of_content[file.digest] for _, file in samples if file.digest in self.of_content]
        if 2 * len(known) > len(samples):
            return {max(sorted(known), key=known.count)}
        if len(digests := sorted({file.digest for _, file in samples})) > 1:
            return {self._split.side_of_group("".join(digests))}
        return {self._split.side_of_file(self._path_of(*samples[0]))}
