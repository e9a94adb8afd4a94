"""Name the four stages from recordings to a voice, and tell which a project has finished."""

from pathlib import Path

from runtime.messages import Message
from train.project.history import History
from train.project.record import Project, last_step, recordings_id

SLICES, FEATURES, TRAINING, INDEX = STAGES = ("slices", "features", "training", "index")
# The words that a `Progress` shows for each stage.
ACTIVITIES = {
    SLICES: Message("Slicing"),
    FEATURES: Message("Extracting features"),
    TRAINING: Message("Training"),
    INDEX: Message("Saving the voice"),
}


def finished_stages(folder: Path, has_voice: bool) -> dict[str, str]:
    """Return a few words on each stage that is up to date."""
    if not (project := Project.load(folder)).recordings:
        return {}
    minutes = sum(item.seconds for item in project.recordings) / 60
    found: dict[str, str] = {SLICES: Message("{minutes} minutes", minutes=f"{minutes:.1f}")}
    examples = project.examples_paths(folder).values()
    if project.spec and all(path.exists() for path in examples):
        found[FEATURES] = f"{project.spec.sample_rate // 1000} kHz"
    if step := last_step(folder):
        found[TRAINING] = Message("step {step}", step=step)
    # A project from before histories were kept says nothing about its index.
    if has_voice and History.load(folder).indexed in ("", recordings_id(examples)):
        found[INDEX] = Message("in the voice")
    return found
