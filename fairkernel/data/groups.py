"""Sensitive and control features as one slot number per row: `stratum * n_groups + group`."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.data.codes import MAX_FLOAT_GROUPS, MAX_GROUPS, Coded, TooManyValuesError, encode, pair
from fairkernel.data.columns import MissingValueError, frozen, is_missing
from fairkernel.data.group_columns import GroupColumns, Names, column_positions, joint_names, read_group_columns
from fairkernel.data.memberships import refuse_probabilities, warn_of_measurements
from fairkernel.data.missing import complete_rows
from fairkernel.data.values import match_keys, part_types, parts, plain_labels
from fairkernel.kernels import cell_counts, cell_sums
from fairkernel.kernels.encoding import pair_codes
from fairkernel.support.arguments import choice
from fairkernel.support.errors import warn
from fairkernel.support.lookup import looked_up
from fairkernel.support.threads import fill_blocks, sum_blocks

MAX_SLOTS = 250_000  # tables are dense, so their memory grows with strata times groups
NO_STRATA: list[Any] = [None]
UNKNOWN = None  # the group of the rows whose own is missing. No real label can be None
MISSING_GROUPS = ("error", "unknown")
TWO_CLASSES = (None, None)
ONE_CLASS = (None,)  # a regression has no classes, so each of its slots is one cell
_ROWS_TO_EXPLAIN = 1_000  # enough to tell why there are too many groups


@dataclass(frozen=True)
class Layout:
    """The labels along the axes of a table (stratum, group, class), and the names of the columns behind them.

    A slot is a stratum and a group, and a cell is a slot and a class. Two classes are the negative and then the
    positive label, and either is None if no row has shown it. More are in sorted order. The last group is `UNKNOWN`
    if rows without a group were kept.
    """

    strata: list[Any]
    groups: list[Any]
    stratum_columns: Names = None
    group_columns: Names = None
    classes: tuple[Any, ...] = TWO_CLASSES

    def __post_init__(self) -> None:
        if len(self.groups) > MAX_GROUPS:
            raise TooManyValuesError("sensitive_features", MAX_GROUPS)
        if len(self.strata) * len(self.groups) > MAX_SLOTS:
            raise ValueError(
                f"{len(self.strata):,} strata of control_features times {len(self.groups):,} groups is past "
                f"the limit of {MAX_SLOTS:,}. Bin them more coarsely."
            )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.strata), len(self.groups)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def has_several_classes(self) -> bool:
        return len(self.classes) > len(TWO_CLASSES)

    @property
    def cell_shape(self) -> tuple[int, int, int]:
        return len(self.strata), len(self.groups), len(self.classes)

    @property
    def compared_groups(self) -> list[Any]:
        """The groups that take part in comparisons: all but the unknown one. They keep their positions."""
        return _known(self.groups)

    @property
    def labels_seen(self) -> set[Any]:
        return {label for label in self.classes if label is not None}

    def warn_of_measurements(self, n_rows: float) -> None:
        warn_of_measurements(self.compared_groups, len(self.strata), n_rows)

    def describe(self, stratum: int, group: int) -> str:
        return f"group {self.groups[group]!r}{self.within(stratum)}"

    def within(self, stratum: int) -> str:
        return "" if self.strata == NO_STRATA else f" in stratum {self.strata[stratum]!r}"

    def union(self, other: "Layout") -> "Layout":
        """The strata and groups of both, with the columns in our order."""
        if (self.strata == NO_STRATA) != (other.strata == NO_STRATA):
            raise ValueError("control_features must be given for every batch or for none.")
        strata, groups = other._labels_for(self)
        known = _checked_labels([*self.compared_groups, *_known(groups)], "sensitive_features")
        has_unknown = _has_unknown(self.groups) or _has_unknown(groups)
        return Layout(
            in_order([*self.strata, *strata], "control_features"),
            [*known, UNKNOWN] if has_unknown else known,
            joint_names(self.stratum_columns, other.stratum_columns),
            joint_names(self.group_columns, other.group_columns),
            _same_classes(self.classes, other.classes),
        )

    def slots_in(self, other: "Layout") -> Array:
        """The slot in `other` of each of our slots, or -1 where it has none."""
        own_strata, own_groups = self._labels_for(other)
        strata = _positions(own_strata, other.strata)
        groups = _positions(own_groups, other.groups)
        known = (strata[:, None] >= 0) & (groups >= 0)
        return np.where(known, strata[:, None] * len(other.groups) + groups, -1).ravel()

    def spread(self, table: Array, other: "Layout") -> Array:
        """A table that starts with our strata and groups, in a layout that holds them all."""
        if other == self:
            return table
        placed = np.zeros(other.shape + table.shape[2:], table.dtype)
        places = np.unravel_index(self.slots_in(other), other.shape)
        # Two labels of a stored table may be spellings of one date, so a place can repeat.
        np.add.at(placed, places, table.reshape(-1, *table.shape[2:]))
        return placed

    def _labels_for(self, other: "Layout") -> tuple[list[Any], list[Any]]:
        """Our strata and groups, with their columns in the order that `other` has."""
        stratum_positions = column_positions(self.stratum_columns, other.stratum_columns, "control_features")
        group_positions = column_positions(self.group_columns, other.group_columns, "sensitive_features")
        return _rearranged(self.strata, stratum_positions), _rearranged(self.groups, group_positions)


def _has_unknown(groups: list[Any]) -> bool:
    return bool(groups) and groups[-1] is UNKNOWN


def _known(groups: list[Any]) -> list[Any]:
    return groups[:-1] if _has_unknown(groups) else groups


def _same_classes(own: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
    pairs = list(zip(own, other, strict=False))
    if len(own) != len(other) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        raise ValueError(f"The parts of y do not agree on its classes: one has {own!r} and another {other!r}.")
    return tuple(second if first is None else first for first, second in pairs)


def _rearranged(labels: list[Any], positions: list[int] | None) -> list[Any]:
    if positions is None:
        return labels
    return [label if label is UNKNOWN else tuple(label[position] for position in positions) for label in labels]


def _positions(labels: Sequence[Any], among: Sequence[Any]) -> Array:
    position = {key: index for index, key in enumerate(match_keys(among))}
    return np.array([position.get(key, -1) for key in match_keys(labels)], np.int64)


def _sorted_distinct(labels: list[Any]) -> list[Any]:
    """Each label once, in its first spelling."""
    by_key: dict[Any, Any] = {}
    for key, label in zip(match_keys(labels), labels, strict=True):
        by_key.setdefault(key, label)
    try:
        return [by_key[key] for key in sorted(by_key)]
    except TypeError:
        return sorted(by_key.values(), key=lambda label: [(isinstance(part, str), str(part)) for part in parts(label)])


def _checked_labels(labels: list[Any], name: str) -> list[Any]:
    # Strata may well be rounded probabilities, such as propensity scores.
    if name == "sensitive_features":
        refuse_probabilities(list(set(labels)))
    return in_order(labels, name)


def in_order(found: Iterable[Any], name: str) -> list[Any]:
    """The distinct labels in an order that no container or row order changes. Look-alikes are refused."""
    labels = list(found)
    if set(map(type, labels)) <= {int, bool}:
        return sorted(set(labels))
    labels = _sorted_distinct(labels)
    if len(labels) > MAX_FLOAT_GROUPS and float in part_types(labels):
        raise TooManyValuesError(name, MAX_FLOAT_GROUPS)
    if len({len(parts(label)) for label in labels}) > 1:
        raise ValueError(f"{name} must have the same number of columns throughout.")
    spellings: dict[tuple[str, ...], Any] = {}
    loose: dict[tuple[str, ...], Any] = {}
    for label in labels:
        text = tuple(unicodedata.normalize("NFC", str(part)) for part in parts(label))
        twin = spellings.setdefault(text, label)
        if twin is not label:
            raise ValueError(f"{name} holds both {twin!a} and {label!a}, which read the same. Spell them one way.")
        folded = tuple(part.strip().casefold() for part in text)
        twin = loose.setdefault(folded, label)
        if twin is not label:
            warn(f"{name} holds both {twin!r} and {label!r}. They are kept apart; merge them if they are one.")
    return labels


def used_labels(coded: Coded, present: Array, name: str) -> list[Any]:
    """The labels of the codes that are `present`, as plain Python values. None may be missing."""
    codes = present.nonzero()[0].tolist()
    if isinstance(coded.labels, range):
        return list(codes)
    labels = [_plain(coded.labels[code]) for code in codes]
    missing = [code for code, label in zip(codes, labels, strict=True) if any(map(is_missing, parts(label)))]
    if missing:
        raise MissingValueError(name, int(np.isin(coded.codes, missing).argmax()))
    return labels


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) and label.dtype.kind not in "mM" else label


def code_counts(coded: Coded) -> Array:
    return sum_blocks(cell_counts, (coded.codes,), shape=(len(coded.labels),), dtype=np.int64)[0]


def renumber(coded: Coded, present: Array, name: str) -> tuple[list[Any], Array]:
    """The distinct labels that are present, in order, and each old code's position among them (0 if absent)."""
    used = used_labels(coded, present, name)
    lookup = np.zeros(len(present), np.int32)
    if part_types(used) <= {str, int, bool} and not (used and isinstance(used[0], tuple)):
        # The usual labels have one spelling each, and cannot be probabilities.
        labels = in_order(used, name)
        position = {label: index for index, label in enumerate(labels)}
        lookup[present] = [position[label] for label in used]
    else:
        labels = _checked_labels(plain_labels(used), name)
        lookup[present] = _positions(used, labels)
    return labels, lookup


def _compact(coded: Coded, name: str, weights: Array | None = None) -> Coded:
    present = code_counts(coded) > 0
    if weights is not None:
        used_labels(coded, present, name)  # a missing label is an error even on a row without weight
        present = sum_blocks(cell_sums, (coded.codes, None, weights), shape=present.shape)[0] > 0
    labels, lookup = renumber(coded, present, name)
    if np.array_equal(lookup, np.arange(len(lookup))):
        return Coded(coded.codes, labels)
    return Coded(frozen(looked_up(lookup, coded.codes)), labels)


def encode_features(value: Any, name: str, *, guess: bool = False) -> Coded:
    """One column as it is, or the intersections of several, whose labels are tuples."""
    columns = read_group_columns(value, name).columns
    try:
        return encode(columns[0], name, guess=guess) if len(columns) == 1 else _intersections(columns, name)
    except TooManyValuesError:
        if name == "sensitive_features":
            starts = [np.asarray(column[:_ROWS_TO_EXPLAIN]).tolist() for column in columns]
            refuse_probabilities(plain_labels(list(set(zip(*starts, strict=True)))))
        raise


def _intersections(columns: list[Any], name: str) -> Coded:
    encoded = []
    missing_rows = []
    for column in columns:
        try:
            encoded.append(_compact(encode(column, name), name))
        except MissingValueError as error:
            missing_rows.append(error.row)
    if missing_rows:
        raise MissingValueError(name, min(missing_rows))
    if not encoded:
        raise ValueError(f"{name} has no columns.")
    joint = Coded(encoded[0].codes, [(label,) for label in encoded[0].labels])
    for coded in encoded[1:]:
        joint = pair(joint, coded, name)
    return joint


def combine(major: Array, minor: Array, n_minor: int) -> Array:
    out = np.empty(len(major), np.int32)
    fill_blocks(lambda a, b, block: pair_codes(a, b, n_minor, block), major, minor, out)
    return frozen(out)


def _with_unknown(columns: list[Any], weights: Array | None) -> Coded:
    """The groups of the rows that have a label in every column, and then one group for all other rows."""
    name = "sensitive_features"
    complete = complete_rows(columns, name)
    codes = np.zeros(len(complete.mask), np.int32)
    labels: list[Any] = []
    if complete.mask.any():
        joint = complete.columns[0] if len(columns) == 1 else _intersections(complete.columns, name)
        known = _compact(joint, name, None if weights is None else frozen(weights[complete.mask]))
        codes[complete.mask] = known.codes
        labels = list(known.labels)
    if weights is None or weights[~complete.mask].any():
        codes[~complete.mask] = len(labels)
        labels.append(UNKNOWN)
    return Coded(frozen(codes), labels)


def read_sensitive(sensitive_features: Any, missing_groups: str) -> GroupColumns:
    """The group columns. A masked entry is refused here unless such rows are kept."""
    keeps_unknown = choice("missing_groups", missing_groups, MISSING_GROUPS) == "unknown"
    if keeps_unknown and isinstance(sensitive_features, np.ma.MaskedArray):
        sensitive_features = sensitive_features.tolist()  # which spells a masked entry None
    return read_group_columns(sensitive_features, "sensitive_features")


def encode_slots(
    sensitive_features: Any, control_features: Any, weights: Array | None, missing_groups: str = "error"
) -> tuple[Array, Layout]:
    """A group or stratum without weight does not exist: its rows get slot 0, where they add nothing."""
    sensitive = read_sensitive(sensitive_features, missing_groups)
    try:
        groups = _compact(encode_features(sensitive, "sensitive_features"), "sensitive_features", weights)
    except MissingValueError:
        if missing_groups == "error":
            raise
        groups = _with_unknown(sensitive.columns, weights)
    if control_features is None:
        return groups.codes, Layout(NO_STRATA, list(groups.labels), None, sensitive.names)
    control = read_group_columns(control_features, "control_features")
    strata = _compact(encode_features(control, "control_features"), "control_features", weights)
    layout = Layout(list(strata.labels), list(groups.labels), control.names, sensitive.names)
    return combine(strata.codes, groups.codes, len(groups.labels)), layout
