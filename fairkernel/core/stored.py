"""The format number that every pickle of ours carries."""

from typing import Any

FORMAT = 1
_KEY = "fairkernel_format"


class Stored:
    """A public class whose attributes are plain data, other public classes and the user's learners.

    Subclasses set `__module__` to a public module, so that a pickle still opens after the class has moved.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, _KEY: FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get(_KEY) != FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {state.get(_KEY)}, and this release of "
                f"fairkernel reads format {FORMAT}. Upgrade fairkernel."
            )
        self.__dict__.update({name: value for name, value in state.items() if name != _KEY})
