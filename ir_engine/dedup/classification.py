"""Classification: matches by text and by key form groups, and each copy becomes a duplicate or a variant."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ir_engine.dedup.conflicts import Classifier, Conflict, Content, Member, join_texts, parse_contents
from ir_engine.dedup.keys import NO_MATCH
from ir_engine.dedup.partitions import Corpus, split_into_tasks
from ir_engine.dedup.settings import Settings
from ir_engine.util.arrays import F64, I64, U64, compute_offsets
from ir_engine.util.executor import Executor
from ir_engine.util.progress import track_step

_TASK_WORDS = 1 << 21  # Bounds the decoded records of a task, unless one group has more.
_RECORD_OVERHEAD_WORDS = 16


class Links(NamedTuple):
    """A forest over the documents, with one entry of each array for each. A key parent overrides a text parent."""

    text_parents: I64  # The position whose text it matches, or NO_MATCH.
    key_parents: I64  # The position whose key it has, or NO_MATCH.
    similarities: F64  # To the text parent.
    text_hashes: U64
    word_counts: I64
    ranks: I64  # Of two matching documents, the one with the lower rank is kept.
    # For an exact copy within `against`, its representative; otherwise NO_MATCH. Such a document is no copy to
    # report, but it joins the group, since its other fields may be the ones that agree with a copy's.
    against_representatives: I64


class Verdicts(NamedTuple):
    """One entry of each array for each copy."""

    positions: I64
    roots: I64  # The position of the group's kept document.
    duplicate_of: I64  # A position, or NO_MATCH for a variant.
    similarities: F64  # To the kept document.
    conflicts: dict[int, tuple[Conflict, ...]]  # By the position of a variant.
    key_names: dict[int, str]  # By the position of a duplicate that a key decided.


def classify_copies(corpus: Corpus, classifier: Classifier, links: Links, executor: Executor) -> Verdicts:
    """Return the verdicts by ascending position."""
    copies, roots, members = _form_groups(links)
    group_starts = roots[members].searchsorted(roots[members])
    word_offsets = compute_offsets(links.word_counts[members] + _RECORD_OVERHEAD_WORDS)
    tasks = (
        (positions, roots[positions], Links._make(column[positions] for column in links))
        for positions in split_into_tasks(members, word_offsets[group_starts] // _TASK_WORDS)
    )
    duplicate_of, similarities = np.full(len(roots), NO_MATCH), links.similarities.copy()
    conflicts, key_names = dict[int, tuple[Conflict, ...]](), dict[int, str]()
    with track_step("Comparing fields", len(members)) as advance:
        for result in executor.map(partial(_classify_groups, corpus, classifier), tasks):
            duplicate_of[result.positions], similarities[result.positions] = result.duplicate_of, result.similarities
            conflicts |= result.conflicts
            key_names |= result.key_names
            advance(len(result.positions))
    return Verdicts(copies, roots[copies], duplicate_of[copies], similarities[copies], conflicts, key_names)


def _form_groups(links: Links) -> tuple[I64, I64, I64]:
    """Return the positions of the copies, each position's root, and all members by group, with parents first."""
    parents = np.where(links.key_parents == NO_MATCH, links.text_parents, links.key_parents)
    is_copy = parents != NO_MATCH
    roots = np.where(is_copy, parents, np.arange(len(parents)))
    while not np.array_equal(roots, ancestors := roots[roots]):  # Pointer jumping.
        roots = ancestors
    is_member = np.bincount(roots)[roots] > 1
    representatives = links.against_representatives
    is_represented = (representatives != NO_MATCH) & is_member[representatives] & ~is_member
    roots[is_represented] = representatives[is_represented]
    members = np.flatnonzero(is_member | is_represented)
    return np.flatnonzero(is_copy), roots, members[np.lexsort((links.ranks[members], is_copy[members], roots[members]))]


def _read_contents(corpus: Corpus, positions: list[int], settings: Settings) -> dict[int, Content]:
    ascending = sorted(positions)
    selections = corpus.group_by_partition(np.array(ascending))
    records = [record for partition, indexes, _ in selections for record in partition.open().read_records(indexes)]
    return dict(zip(ascending, parse_contents(records, settings), strict=True))


def _classify_groups(corpus: Corpus, classifier: Classifier, task: tuple[I64, I64, Links]) -> Verdicts:
    """Return a verdict for every member of some whole groups. `task` has their positions, roots and links."""
    position_array, roots, links = task
    positions, text_parents, key_parents, text_hashes = (
        column.tolist() for column in (position_array, links.text_parents, links.key_parents, links.text_hashes)
    )
    contents = _read_contents(corpus, positions, classifier.settings)
    result = Verdicts(position_array, roots, np.full(len(positions), NO_MATCH), links.similarities.copy(), {}, {})
    for start, end in pairwise(np.flatnonzero(np.diff(roots, prepend=NO_MATCH, append=NO_MATCH)).tolist()):
        root, member_indexes = int(roots[start]), {position: i for i, position in enumerate(positions[start:end])}
        members = [
            Member(
                contents[positions[row]],
                text_hashes[row],
                member_indexes.get(text_parents[row], NO_MATCH),
                member_indexes.get(key_parents[row], NO_MATCH),
            )
            for row in range(start, end)
        ]
        verdicts = classifier.classify_group(members, variants_are_originals=corpus.against_start is None)
        for row, (member, verdict) in enumerate(zip(members, verdicts, strict=True), start):
            if verdict.duplicate_of != NO_MATCH:
                result.duplicate_of[row] = positions[start + verdict.duplicate_of]
            if verdict.conflicts:
                result.conflicts[positions[row]] = verdict.conflicts
            if member.key_parent != NO_MATCH:
                result.key_names[positions[row]] = _find_shared_key(member.content, members[member.key_parent].content)
            if root not in (positions[row], text_parents[row]):  # The join did not compare it with the root.
                texts = join_texts(contents[root]), join_texts(member.content)
                result.similarities[row] = classifier.compute_similarity(*texts, classifier.settings.method)
    return result


def _find_shared_key(copy: Content, parent: Content) -> str:
    """Return the first key field that `parent` has too, as `copy` spells it."""
    name = min(copy.keys, key=lambda name: name not in parent.keys)
    return copy.spellings.get(name, name)
