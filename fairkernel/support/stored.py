"""The format number that every pickle of ours carries."""

from typing import Any

FORMAT = 2
_KEY = "fairkernel_format"


class Stored:
    """A public class whose attributes are plain data, other public classes and the user's learners.

    Subclasses set `__module__` to a public module, so that a pickle still opens after the class has moved.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, _KEY: FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = dict(state)
        version = attributes.pop(_KEY, None)
        if version not in range(1, FORMAT + 1):
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, and this release of "
                f"fairkernel reads formats up to {FORMAT}. Upgrade fairkernel."
            )
        self.__dict__.update(attributes if version == FORMAT else self._migrate(attributes, version))

    def _migrate(self, state: dict[str, Any], version: int) -> dict[str, Any]:
        """The attributes of an older format as those of today's."""
        return state
