"""Hold what reaches every library and child process through the environment.

That is the user's proxy, and the limits that a public server sets for itself.
"""

import json
import math
import os
import re
from dataclasses import asdict, dataclass
from urllib.request import getproxies

_VARIABLE = "VOICEWRIGHT_LIMITS"
# The launcher sets this to its own script, which knows the user's mirror and the tested versions.
LAUNCHER_VARIABLE = "VOICEWRIGHT_LAUNCHER"


@dataclass(frozen=True, kw_only=True)
class Limits:
    # For one file, and for all of a voice's recordings.
    audio_seconds: float = math.inf
    unpacked_bytes: float = math.inf
    # Whether messages go to strangers, who must not learn the server's paths.
    hides_paths: bool = False
    # On ZeroGPU, torch shows a card that exists only while one is borrowed.
    borrows_card: bool = False


def set_limits(limits: Limits) -> None:
    os.environ[_VARIABLE] = json.dumps(asdict(limits))


def current_limits() -> Limits:
    return Limits(**json.loads(os.environ.get(_VARIABLE, "{}")))


def fix_socks_proxy() -> None:
    """Rewrite GNOME's socks:// and Windows' socks4:// as the socks5:// that HTTP libraries need."""
    proxies = getproxies()
    mended = {scheme: re.sub("^socks4?://", "socks5://", url) for scheme, url in proxies.items()}
    if mended != proxies:
        _export(mended)


def bypass_proxy_for(*hosts: str) -> None:
    """Reach these hosts directly, and all others as before."""
    proxies = getproxies()
    _export(proxies | {"no": ",".join(filter(None, [proxies.get("no"), *hosts]))})


def _export(proxies: dict[str, str]) -> None:
    # All of them: on Windows and macOS, one such variable hides all of the system's own settings.
    os.environ.update({f"{scheme}_proxy": value for scheme, value in proxies.items()})
