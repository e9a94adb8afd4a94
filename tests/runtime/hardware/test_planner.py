"""The planner and the fallbacks on simulated machines. Their speeds are rough guesses."""

import sys
from dataclasses import replace

import pytest

from runtime.hardware import system
from runtime.hardware.machine import Card, Device, Machine, System, pci_cards
from runtime.hardware.plan import (
    BACKEND,
    CRASH,
    HALF_PRECISION,
    MEMORY,
    NO_ENGINE,
    WRONG_RESULTS,
    Fallbacks,
    Fault,
    Overrides,
    Plan,
    Workloads,
    fault_of,
)
from runtime.hardware.planner import (
    Measurement,
    choose_batch,
    make_plan,
    sizes_to_try,
    within_dataset,
)
from runtime.hardware.system import usable_cores, usable_memory
from runtime.hardware.unusable import unusable_cards
from runtime.messages import VoicewrightError
from train.engines.registry import FALLBACK, PREFERRED, workload_of
from voicewright._api.hardware import without_paths

TASK = Workloads(
    preferred=workload_of(PREFERRED.size(None, None)),
    fallback=workload_of(FALLBACK.size(None, None)),
)
NO_KERNELS = "CUDA error: no kernel image is available for execution on the device"


def gpu(name, memory_gb, capability, gflops, kind="cuda", problem=None):
    sizes = {"memory_gb": memory_gb, "free_gb": 0.92 * memory_gb, "gflops": gflops}
    return Device(kind=kind, name=name, capability=capability, problem=problem, **sizes)


def machine(*gpus, build="cuda 12.6", driver="580.1", memory_gb=16, cpu_gflops=100, **changes):
    cards = [
        Card(vendor="nvidia", name=each.name, driver=driver, capability=each.capability)
        for each in gpus
        if each.capability
    ]
    described = System(
        system="Linux",
        release="6.8",
        processor="Simulated",
        cores=4,
        memory_gb=memory_gb,
        free_memory_gb=0.92 * memory_gb,
        free_disk_gb=100,
        torch_version="2.14.1",
        cards=tuple(cards),
    )
    numbered = (replace(each, index=index) for index, each in enumerate(gpus))
    cpu = gpu("the processor", memory_gb, None, cpu_gflops, "cpu")
    return Machine(host=replace(described, **changes), torch_build=build, devices=(*numbered, cpu))


def mac(memory_gb, gflops, release):
    apple = gpu("Apple GPU", 0.67 * memory_gb, None, gflops, "mps")
    return machine(apple, build="cpu", memory_gb=memory_gb, system="Darwin", release=release)


def unseen(vendor, name, **details):
    return {"cards": (Card(vendor=vendor, name=name, **details),)}


GTX_1060 = gpu("GeForce GTX 1060 6GB", 6.4, 6.1, 3000)
RTX_3060 = gpu("GeForce RTX 3060", 12.9, 8.6, 9000)
RTX_5090 = gpu("GeForce RTX 5090", 34, 12.0, 60_000)
ON_CPU = "cpu native compact fp32 8"
MACHINES = {
    "GTX 1060 3 GB": (machine(gpu("GTX 1060 3GB", 3.2, 6.1, 2800)), "cuda cudnn compact fp32 8"),
    "GTX 1060 6 GB": (machine(GTX_1060), "cuda cudnn full fp32 4"),
    "GTX 1650": (machine(gpu("GeForce GTX 1650", 4.3, 7.5, 2200)), "cuda cudnn full fp32 2"),
    "GTX 750 Ti": (machine(gpu("GTX 750 Ti", 4.3, 5.0, 500)), "cuda cudnn compact fp32 8"),
    "T600": (machine(gpu("NVIDIA T600", 4.0, 7.5, 1400)), "cuda cudnn full fp32 1"),
    "P100": (machine(gpu("Tesla P100-PCIE-16GB", 17, 6.0, 7000)), "cuda cudnn full fp32 4"),
    "V100": (machine(gpu("Tesla V100-SXM2", 17, 7.0, 11_000)), "cuda cudnn full fp16 4"),
    "T4": (machine(gpu("Tesla T4", 16, 7.5, 4000)), "cuda cudnn full fp16 4"),
    "RTX 3060": (machine(RTX_3060), "cuda cudnn full bf16 4"),
    "RTX 3060 beside a game": (machine(replace(RTX_3060, free_gb=2)), "cuda cudnn compact bf16 8"),
    "RTX 3060, full disk": (machine(RTX_3060, free_disk_gb=2), "cuda cudnn compact bf16 8"),
    "RTX 5090": (machine(RTX_5090, build="cuda 13.0"), "cuda cudnn full bf16 4"),
    "RTX 5090 without kernels": (machine(replace(RTX_5090, problem=NO_KERNELS)), ON_CPU),
    "GTX 1060 without kernels": (
        machine(replace(GTX_1060, problem=NO_KERNELS), build="cuda 13.0"),
        ON_CPU,
    ),
    "a card on no list": (machine(gpu("Graphics Device", 24, 14.0, 1e5)), "cuda cudnn full bf16 4"),
    "mixed cards": (machine(GTX_1060, RTX_3060), "cuda cudnn full bf16 4"),
    "Radeon": (
        machine(gpu("Radeon RX 7800 XT", 17, None, 12_000), build="rocm 7.2"),
        "cuda cudnn full bf16 4",
    ),
    "Radeon on a CUDA build": (machine(**unseen("amd", "Radeon")), ON_CPU),
    "Arc": (machine(gpu("Arc A770", 17, None, 8000, "xpu"), build="xpu"), "xpu native full bf16 4"),
    "Arc on a CUDA build": (machine(**unseen("intel", "Arc")), ON_CPU),
    "M1, 8 GB": (mac(8.6, 1200, "14.5"), "mps native full fp32 4"),
    "M3 Max": (mac(38, 9000, "15.3"), "mps native full fp32 4"),
    "Windows with a CPU build": (
        machine(build="cpu", system="Windows", **unseen("nvidia", "RTX", driver="560.9")),
        ON_CPU,
    ),
    "an old driver": (
        machine(build="cuda 13.0", **unseen("nvidia", "RTX 5070", driver="572.1", capability=12.0)),
        ON_CPU,
    ),
    "no driver": (machine(**unseen("nvidia", "NVIDIA")), ON_CPU),
    "Kepler": (machine(**unseen("nvidia", "GTX 780", driver="470.2", capability=3.5)), ON_CPU),
    "a laptop": (machine(build="cpu"), ON_CPU),
    "a 64-core server": (machine(memory_gb=256, cpu_gflops=2000), "cpu native full fp32 4"),
    "a 4 GB container": (machine(memory_gb=4, cpu_gflops=2000), ON_CPU),
    "a 1.5 GB container": (machine(memory_gb=1.52), "cpu native compact fp32 2"),
}
FIXES = {
    "RTX 5090 without kernels": "whl/cu130",
    "GTX 1060 without kernels": "whl/cu126",
    "Radeon on a CUDA build": "whl/rocm",
    "Arc on a CUDA build": "whl/xpu",
    "Windows with a CPU build": "VOICEWRIGHT_TORCH set to cu1",
    "an old driver": "driver to 580 or later.",
    "no driver": "Install NVIDIA's driver",
    "Kepler": "No current PyTorch supports",
}


@pytest.mark.parametrize("name", MACHINES)
def test_the_plan_for(name):
    described, expected = MACHINES[name]
    plan = make_plan(described, TASK, Overrides())
    choices = (plan.device, plan.backend, plan.engine, plan.precision, plan.batch_size)
    assert " ".join(map(str, choices)) == expected
    assert len(plan.reasons) == 6 and all(text.endswith(".") for text in plan.reasons.values())
    fixes = [card.fix for card in unusable_cards(described)]
    assert len(fixes) == (name in FIXES) and all(FIXES[name] in fix for fix in fixes)


def test_mixed_cards_use_the_best_alone_or_share_a_precision():
    described = machine(GTX_1060, RTX_3060)
    assert make_plan(described, TASK, Overrides()).indices == (1,)
    both = make_plan(described, TASK, Overrides(gpus=2))
    assert (both.indices, both.precision) == ((1, 0), "fp32")
    assert make_plan(described, TASK, Overrides(device="cuda:0")).indices == (0,)
    for overrides in (Overrides(gpus=3), Overrides(device="mps"), Overrides(device="cpu", gpus=2)):
        with pytest.raises(VoicewrightError):
            make_plan(described, TASK, overrides)


def test_each_choice_can_be_overridden():
    overrides = Overrides(
        engine="compact", backend="native", precision="fp16", batch_size=7, chunk_seconds=2
    )
    plan = make_plan(machine(RTX_3060), TASK, overrides)
    for name in ("engine", "backend", "precision", "batch_size", "chunk_seconds"):
        assert (getattr(plan, name), plan.reasons[name]) == (
            getattr(overrides, name),
            "You chose it.",
        )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"reason_against": "No base."}, "No base"),
        ({"measured_seconds": 9 * 3600}, "about 9 hours"),
        ({"minutes": 2}, "far more than the time that was given"),
    ],
)
def test_compact_is_chosen_with_the_reason(change, words):
    plan = make_plan(machine(RTX_3060), replace(TASK, **change), Overrides())
    assert plan.engine == "compact" and words in plan.reasons["engine"]


def test_an_older_macos_gets_no_convolution_over_65536_samples():
    older, newer = (
        make_plan(mac(16, 2000, release), TASK, Overrides()) for release in ("15.0", "15.1")
    )
    # 48 kHz, with the decoder's context on both sides.
    assert (older.chunk_seconds + 0.3) * 48_000 < 65_536 < newer.chunk_seconds * 48_000
    assert older.analyse_on_cpu and not newer.analyse_on_cpu


def test_the_batch_is_capped_by_the_dataset():
    plan = Plan(batch_size=8)
    assert [within_dataset(plan, TASK.preferred, s).batch_size for s in (1, 10, 600)] == [1, 3, 8]


@pytest.mark.parametrize(
    ("seconds", "peaks_gb", "chosen", "words"),
    [
        ((1, 1, 1, 1), (3, 3, 4, 5), 8, "fastest"),
        ((1, 1, 1, 1), (3, 3, 4, 7.5), 4, "filled the memory"),
        ((1, 1.2, 7, 1), (3, 3, 4, 5), 2, "much slower"),
        ((1, 2, 4, 8), (3, 3, 4, 5), 4, "hardly faster"),
    ],
)
def test_the_batch_follows_measured_speed_and_memory(seconds, peaks_gb, chosen, words):
    sizes = sizes_to_try(Plan(device="cuda", batch_size=4), TASK.preferred, fixed=False)
    measurements = [
        Measurement(batch_size=size, step_seconds=time, early_step_seconds=time, peak_gb=peak)
        for size, time, peak in zip(sizes, seconds, peaks_gb, strict=True)
    ]
    best, reason = choose_batch(measurements, usual=4, free_gb=8)
    assert best.batch_size == chosen and words in reason


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (
            MEMORY,
            "cuda cudnn bf16 1, cuda native bf16 1, cpu native fp32 2, cpu native fp32 1",
        ),
        (
            NO_ENGINE,
            "cuda cudnn bf16 1, cuda cudnn fp32 2, cuda native fp32 2, cpu native fp32 2",
        ),
        (WRONG_RESULTS, "cuda cudnn fp32 2, cuda native fp32 2, cpu native fp32 2"),
    ],
)
def test_the_fallbacks_skip_what_cannot_help_and_end(kind, expected):
    fallbacks = Fallbacks(
        Plan(device="cuda", backend="cudnn", precision="bf16", batch_size=2), print, "batch_size"
    )
    walked = []
    while fallbacks.step_down(Fault(kind)):
        plan = fallbacks.plan
        walked.append(f"{plan.device} {plan.backend} {plan.precision} {plan.batch_size}")
    assert ", ".join(walked) == expected


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("MPS backend out of memory (MPS allocated: 5 GB)", MEMORY),
        ("DefaultCPUAllocator: can't allocate memory: you tried to", MEMORY),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling", MEMORY),
        ("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED", NO_ENGINE),
        ("view_as_complex is only supported for float, but got: Half", HALF_PRECISION),
        ("CUDA error: an illegal memory access was encountered", CRASH),
        (NO_KERNELS, BACKEND),
    ],
)
def test_errors_are_told_apart(message, kind):
    assert fault_of(RuntimeError(message)).kind == kind
    assert fault_of(KeyError(message)) is None


def tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    "groups",
    [
        {
            "": "0::/outer/inner",
            "outer/inner/cpu.max": "max 100000",
            "outer/inner/memory.max": "max",
            "outer/cpu.max": "150000 100000",
            "outer/memory.max": "400000000",
            "outer/memory.current": "300000000",
            "outer/memory.stat": "anon 1\ninactive_file 200000000",
        },
        {
            "": "4:cpu,cpuacct:/docker/x\n3:memory:/docker/x",
            "cpu/cpu.cfs_quota_us": "50000",
            "cpu/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "400000000",
            "memory/memory.usage_in_bytes": "100000000",
        },
    ],
)
def test_a_containers_limits_count(tmp_path, groups):
    files = {f"sys/fs/cgroup/{n}" if n else "proc/self/cgroup": text for n, text in groups.items()}
    assert usable_cores(tree(tmp_path, files)) == 1
    assert usable_memory(tmp_path) == (400_000_000, 300_000_000)


@pytest.mark.skipif(sys.platform == "win32", reason="its nvidia-smi is a shell script")
def test_cards_are_found_without_torch(tmp_path, monkeypatch):
    listed = {
        "a": "0x030000 0x8086 0x46a6",
        "b": "0x030000 0x8086 0x56a0",
        "c": "0x0403 0x10de 0x1",
    }
    for area, values in listed.items():
        tree(tmp_path / area, dict(zip(("class", "vendor", "device"), values.split(), strict=True)))
    assert [card.name for card in pci_cards(tmp_path)] == ["Intel Arc (model 0x56a0)"]
    script = "#!/bin/sh\necho 'NVIDIA GeForce RTX 5090, 580.65, 30000, 12.0'"
    (tree(tmp_path, {"nvidia-smi": script}) / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    card = system.describe_system(tmp_path / "not made yet").cards[0]
    assert (card.driver, card.capability, round(card.free_gb)) == ("580.65", 12.0, 31)


def test_a_report_holds_no_paths():
    text = without_paths(r"(/home/ann lee/lib.so) and “C:\Users\Ann Lee\x.dll” at https://a.b/c/d")
    assert text == "(<path>) and “<path>” at https://a.b/c/d"
