"""The format number that every pickle of ours carries, and the steps from older formats."""

from typing import Any

State = dict[str, Any]  # an object's attributes by name

FORMAT = 3
_KEY = "fairkernel_format"


class Stored:
    """A public class whose attributes are plain data, other public classes and the user's learners.

    Subclasses set `__module__` to a public module, so that a pickle still opens after the class has moved.
    """

    def __getstate__(self) -> State:
        return {**self.__dict__, _KEY: FORMAT}

    def __setstate__(self, state: State) -> None:
        attributes = dict(state)
        stored_version = attributes.pop(_KEY, None)
        if stored_version not in range(1, FORMAT + 1):
            raise ValueError(
                f"This {type(self).__name__} was stored in format {stored_version}, and this release of "
                f"fairkernel reads formats up to {FORMAT}. Upgrade fairkernel."
            )
        for version in range(stored_version, FORMAT):
            attributes = self._migrate(attributes, version)
        self.__dict__.update(attributes)

    def _migrate(self, state: State, version: int) -> State:
        """One step: the attributes of format `version` as those of the next."""
        return state
