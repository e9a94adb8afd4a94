"""Let a tab open the live socket, and tell the socket what the tab has chosen.

Only a page that has passed the password is shown a ticket. It lasts as long as its tab's state.
"""

import secrets
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from infer.options import ConvertOptions
from voicewright._api.workspace import Workspace


@dataclass(eq=False)
class Ticket:
    workspace: Workspace
    secret: str = field(default_factory=secrets.token_urlsafe)
    # The voice and its options. They are replaced together, because another thread reads them.
    wanted: tuple[str, ConvertOptions] = ("", ConvertOptions())

    def __post_init__(self) -> None:
        ISSUED[self.secret] = self


ISSUED = WeakValueDictionary[str, Ticket]()
