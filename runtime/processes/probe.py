"""Ask torch for its devices in a child process, and keep what is known about this computer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from runtime.bundled import our_version
from runtime.environment import current_limits
from runtime.files.storage import Format
from runtime.hardware.machine import BUILD_FOR, Device, Machine, System
from runtime.hardware.plan import Fault, Plan
from runtime.hardware.system import describe_system
from runtime.messages import Message, Monitor, Progress, VoicewrightError
from runtime.processes import parent
from runtime.processes.task import Task
from runtime.validation import parse

T = TypeVar("T")
HARDWARE = Format("hardware", 2, "It is made again")
PROBE_SECONDS = 180


@dataclass(frozen=True, kw_only=True)
class ProbeResult:
    torch_build: str
    devices: list[Device]


@dataclass(frozen=True, kw_only=True)
class ProbeTask(Task[ProbeResult, None]):
    cpu_only: bool

    def run(self, monitor: Monitor) -> ProbeResult:
        from runtime.hardware import devices  # Late: only the child process loads torch.

        devices.activate(Plan())
        kinds = ["cpu"] if self.cpu_only else devices.available_devices()
        return ProbeResult(torch_build=devices.torch_build(), devices=devices.find_devices(kinds))


class HardwareCache:
    """This caches probes and trials until the devices, their driver, torch or our code change.

    A failure lasts only as long as this object, because a card can be busy just once.
    """

    def __init__(self, data_folder: Path, monitor: Monitor) -> None:
        self.path, self.monitor = data_folder / "hardware.json", monitor
        self.system, self._failures = describe_system(data_folder), dict[str, Any]()
        if current_limits().borrows_card:
            self.system = replace(self.system, cards=())

    def machine(self) -> Machine:
        probed = self.remember(ProbeResult, "probe", self._probe, self._has_failed_card)
        devices = tuple(_with_current_memory(each, self.system) for each in probed.devices)
        return Machine(host=self.system, torch_build=probed.torch_build, devices=devices)

    def known(self, kind: type[T], key: str) -> T | None:
        with suppress(KeyError, ValueError):
            return self._failures.get(key) or parse(kind, self._read()[key])
        return None

    def remember(
        self, kind: type[T], key: str, find: Callable[[], T], has_failed: Callable[[T], bool]
    ) -> T:
        """Return the result under that key, calling `find` for it if it is not cached."""
        if known := self.known(kind, key):
            return known
        with self._hold_lock():  # Two trials at once would spoil each other's figures.
            if known := self.known(kind, key):
                return known
            found: Any = find()
            if has_failed(found):
                self._failures[key] = found
            else:
                self._write(self._read() | {key: asdict(found)})
            return found

    def forget(self, key: str | None = None) -> None:
        """Forget one result, or all of them."""
        with self._hold_lock():
            self._write({name: each for name, each in self._read().items() if key and name != key})

    def _probe(self) -> ProbeResult:
        def ask(cpu_only: bool) -> ProbeResult:
            task = ProbeTask(cpu_only=cpu_only)
            return parent.run_task(task, self.monitor, time_limit=PROBE_SECONDS)

        self.monitor.report(Progress(stage=Message("Looking at this computer")))
        try:
            return ask(cpu_only=current_limits().borrows_card)
        except Fault as fault:
            problem = f"{fault} while PyTorch was looking for it"
        try:
            probed = ask(cpu_only=True)
        except Fault as fault:
            raise VoicewrightError(
                f"{fault} while loading PyTorch. Set Voicewright up again, in a new folder."
            ) from fault
        name = self.system.cards[0].name if self.system.cards else "The graphics card"
        card = Device(kind="cuda", name=name, memory_gb=0, free_gb=0, problem=problem)
        return replace(probed, devices=[card, *probed.devices])

    def _has_failed_card(self, probed: ProbeResult) -> bool:
        """Say whether a card failed. One that this torch build is not made for does not count."""
        found = [device for device in probed.devices if device.kind != "cpu"]
        build = probed.torch_build
        expected = [card for card in self.system.cards if build.startswith(BUILD_FOR[card.vendor])]
        is_missing = len(found) < len(expected) and not self.system.card_filters
        return is_missing or any(device.problem for device in probed.devices)

    def _read(self) -> dict[str, Any]:
        with suppress(FileNotFoundError, VoicewrightError, KeyError):
            stored = HARDWARE.read_json(self.path)
            if stored["of"] == _fingerprint(self.system):
                return stored["results"]
        return {}

    def _write(self, results: dict[str, Any]) -> None:
        HARDWARE.write_json(self.path, {"of": _fingerprint(self.system), "results": results})

    @contextmanager
    def _hold_lock(self) -> Iterator[None]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path.with_name(".hardware.lock"))
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.5)
            except Timeout:
                self.monitor.report_or_stop(
                    Progress(stage=Message("Waiting for the hardware test"))
                )
        try:
            yield
        finally:
            lock.release()


def _fingerprint(system: System) -> str:
    cards = [(card.name, card.driver) for card in system.cards]
    processor = (system.processor, system.cores, round(system.memory_gb))
    software = (system.system, system.release, system.torch_version, our_version())
    return repr((software, processor, cards, system.card_filters))


def _with_current_memory(device: Device, system: System) -> Device:
    """Update the device's free memory, which changes far more often than the probe runs."""
    if device.kind == "cpu":
        return replace(device, free_gb=system.free_memory_gb)
    if device.kind == "mps":
        return device
    # The system and torch may number twin cards differently, so the fuller one counts.
    free = [card.free_gb for card in system.cards if card.name == device.name and card.free_gb]
    return replace(device, free_gb=min(free)) if free else device
