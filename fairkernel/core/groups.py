"""Sensitive and control features as one slot number per row: `stratum * n_groups + group`."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairkernel.arrays import Array
from fairkernel.core.codes import MAX_FLOAT_GROUPS, MAX_GROUPS, Coded, TooManyValuesError, encode, pair
from fairkernel.core.columns import MissingValueError, frozen, is_missing, split_columns
from fairkernel.core.errors import warn
from fairkernel.core.threads import fill_blocks, sum_blocks
from fairkernel.kernels import cell_counts, cell_sums
from fairkernel.kernels.encoding import pair_codes

MAX_SLOTS = 250_000
NO_STRATA: list[Any] = [None]


@dataclass(frozen=True)
class Layout:
    """The labels along the first two axes of a table."""

    strata: list[Any]
    groups: list[Any]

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

    def describe(self, stratum: int, group: int) -> str:
        return f"group {self.groups[group]!r}{self.within(stratum)}"

    def within(self, stratum: int) -> str:
        return "" if self.strata == NO_STRATA else f" in stratum {self.strata[stratum]!r}"

    def union(self, other: "Layout") -> "Layout":
        if (self.strata == NO_STRATA) != (other.strata == NO_STRATA):
            raise ValueError("control_features must be given for every batch or for none.")
        return Layout(
            in_order({*self.strata, *other.strata}, "control_features"),
            in_order({*self.groups, *other.groups}, "sensitive_features"),
        )

    def slots_in(self, other: "Layout") -> Array:
        """The slot in `other` of each of our slots, or -1 where it has none."""
        strata, groups = (_positions(a, b) for a, b in [(self.strata, other.strata), (self.groups, other.groups)])
        known = (strata[:, None] >= 0) & (groups >= 0)
        return np.where(known, strata[:, None] * len(other.groups) + groups, -1).ravel()


def _positions(labels: Sequence[Any], among: Sequence[Any]) -> Array:
    position = {label: index for index, label in enumerate(among)}
    return np.array([position.get(label, -1) for label in labels], np.int64)


def _parts(label: Any) -> tuple[Any, ...]:
    return label if isinstance(label, tuple) else (label,)


def in_order(distinct: Iterable[Any], name: str) -> list[Any]:
    """Distinct labels in an order that no container or row order changes. Look-alikes are refused."""
    labels = list(distinct)
    kinds = set(map(type, labels))
    if kinds <= {int, bool}:
        return sorted(labels)
    if float in kinds and len(labels) > MAX_FLOAT_GROUPS:
        raise TooManyValuesError(name, MAX_FLOAT_GROUPS)
    if len({len(_parts(label)) for label in labels}) > 1:
        raise ValueError(f"{name} must have the same number of columns throughout.")
    try:
        labels.sort()
    except TypeError:
        labels.sort(key=lambda label: [(isinstance(part, str), str(part)) for part in _parts(label)])
    spellings: dict[tuple[str, ...], Any] = {}
    loose: dict[tuple[str, ...], Any] = {}
    for label in labels:
        text = tuple(unicodedata.normalize("NFC", str(part)) for part in _parts(label))
        if (twin := spellings.setdefault(text, label)) is not label:
            raise ValueError(f"{name} holds both {twin!a} and {label!a}, which read the same. Spell them one way.")
        if (twin := loose.setdefault(tuple(part.strip().casefold() for part in text), label)) is not label:
            warn(f"{name} holds both {twin!r} and {label!r}. They are kept apart; merge them if they are one.")
    return labels


def used_labels(coded: Coded, present: Array, name: str) -> list[Any]:
    """The labels of the codes that are `present`, as plain Python values. None may be missing."""
    codes = present.nonzero()[0].tolist()
    if isinstance(coded.labels, range):
        return list(codes)
    labels = [_plain(coded.labels[code]) for code in codes]
    if missing := [code for code, label in zip(codes, labels, strict=True) if any(map(is_missing, _parts(label)))]:
        raise MissingValueError(name, int(np.isin(coded.codes, missing).argmax()))
    return labels


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) and label.dtype.kind not in "mM" else label


def code_counts(coded: Coded) -> Array:
    return sum_blocks(cell_counts, (coded.codes,), shape=(len(coded.labels),), dtype=np.int64)[0]


def renumber(coded: Coded, present: Array, name: str) -> tuple[list[Any], Array]:
    """The distinct labels that are present, in order, and each old code's position among them (0 if absent)."""
    used = used_labels(coded, present, name)
    labels = in_order(set(used), name)
    lookup = np.zeros(len(present), np.int32)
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
    return Coded(frozen(lookup.take(coded.codes)), labels)


def encode_features(value: Any, name: str, *, guess: bool = False) -> Coded:
    """One column as it is, or the intersections of several, whose labels are tuples."""
    if value is None:
        raise ValueError(
            f"{name} is required. Inside a Pipeline or a search, pass it to the outer fit after "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    columns = split_columns(value, name)
    if len(columns) == 1:
        return encode(columns[0], name, guess=guess)
    parts, gaps = [], []
    for column in columns:
        try:
            parts.append(_compact(encode(column, name), name))
        except MissingValueError as error:
            gaps.append(error.row)
    if gaps:
        raise MissingValueError(name, min(gaps))
    if not parts:
        raise ValueError(f"{name} has no columns.")
    joint = Coded(parts[0].codes, [(label,) for label in parts[0].labels])
    for part in parts[1:]:
        joint = pair(joint, part, name)
    return joint


def combine(major: Array, minor: Array, n_minor: int) -> Array:
    out = np.empty(len(major), np.int32)
    fill_blocks(lambda a, b, block: pair_codes(a, b, n_minor, block), major, minor, out)
    return frozen(out)


def encode_slots(sensitive_features: Any, control_features: Any, weights: Array | None) -> tuple[Array, Layout]:
    """A group or stratum without weight does not exist: its rows get slot 0, where they add nothing."""
    groups = _compact(encode_features(sensitive_features, "sensitive_features"), "sensitive_features", weights)
    if control_features is None:
        return groups.codes, Layout(NO_STRATA, list(groups.labels))
    strata = _compact(encode_features(control_features, "control_features"), "control_features", weights)
    layout = Layout(list(strata.labels), list(groups.labels))
    return combine(strata.codes, groups.codes, len(groups.labels)), layout
