"""The stage that asks torch for its devices. It runs in a child process."""

from dataclasses import asdict
from typing import Any

from hardware import probe
from hardware.plan import Plan
from infer.device import activate
from infer.progress import Monitor
from infer.stage import serve


def stage(arguments: dict[str, Any], monitor: Monitor) -> dict[str, Any]:
    activate(Plan())
    kinds = ["cpu"] if arguments["cpu_only"] else probe.available_devices()
    devices = [asdict(device) for device in probe.find_devices(kinds)]
    return {"torch_build": probe.torch_build(), "devices": devices}


if __name__ == "__main__":
    serve(stage)
