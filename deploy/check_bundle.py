"""Try a built bundle from its launcher: on Windows, or on Linux under Wine.

    python -m deploy.check_bundle ZIP

It serves the page, trains and stops. Then it is moved, and resumes and converts.
"""

import argparse
import os
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gradio_client import Client, handle_file

from deploy.bundle import NAME
from deploy.installing import say
from deploy.smoke_test import check_converted, expect, serving
from deploy.wine import wine_in
from voicewright._api.training import DEMO_CLIP, DEMO_RECORDINGS

VOICE = "Zoë 声"
_PATIENCE_SECONDS = 900


def check(archive: Path, scratch: Path, variables: dict[str, str]) -> None:
    with zipfile.ZipFile(archive) as packed:
        packed.extractall(scratch)
    launcher = ["cmd", "/c", f"{NAME}.bat"]
    launcher = launcher if sys.platform == "win32" else ["wine", *launcher]
    environment = os.environ | variables

    bundle = (scratch / NAME).rename(scratch / "Mes données 声")
    with serving(launcher, bundle, environment) as client:
        recordings = [handle_file(next(DEMO_RECORDINGS.iterdir()))]
        job = client.predict(recordings, VOICE, {"minutes": 30}, api_name="/train")
        _status_once(client, job, lambda status: (status["progress"]["step"] or 0) >= 20)
        client.predict(job, api_name="/stop")
        stopped = _status_once(client, job, lambda status: status["state"] == "stopped")
        say(stopped["message"])

    bundle = bundle.rename(scratch / "Голос (moved)")
    with serving(launcher, bundle, environment) as client:
        steps = stopped["progress"]["step"] + 10
        job = client.predict(None, VOICE, {"steps": steps}, api_name="/train")
        done = _status_once(client, job, lambda status: status["state"] == "done")
        expect(done["progress"]["step"] == steps, done["message"])
        check_converted(Path(client.predict(handle_file(DEMO_CLIP), VOICE, api_name="/convert")))
    expect((bundle / "data" / "voices" / f"{VOICE}.safetensors").exists(), "The voice is inside.")


def _status_once(client: Client, job: str, wanted: Callable[[Any], bool]) -> Any:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not wanted(status := client.predict(job, api_name="/status")):
        if status["state"] != "running" or time.monotonic() > deadline:
            sys.exit(f"FAILED: {status}")
        time.sleep(1)
    return status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zip", type=Path)
    archive = parser.parse_args().zip
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        on_windows = sys.platform == "win32"
        variables = {} if on_windows else stack.enter_context(wine_in(scratch / "wine"))
        check(archive, scratch, variables)
    say("The bundle works.")


if __name__ == "__main__":
    main()
