"""Add people's voices or spans to a batch: find their voices, and have typed words read aloud."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from infer.convert.labels import in_order, read_labels
from infer.options import ConvertOptions, CoverOptions, Span
from infer.tts.lines import clock, lines_of_text
from runtime.files.archives import is_zip
from runtime.files.user_files import find_files, pasted_path
from runtime.messages import Message, Monitor, VoicewrightError
from runtime.validation import check_value
from voicewright._api.conversion.speech import AUTO, MAX_SECONDS, synthesise_speech
from voicewright._api.workspace import PathLike, Workspace

if TYPE_CHECKING:
    from infer.convert.batch import Batch

# A person or a span without a voice gets that of the run.
People = Mapping[int, str | None]
Spans = Sequence[Span] | PathLike


def with_edits(
    workspace: Workspace,
    batch: "Batch",
    voice: str | None,
    people: People | None,
    spans: Spans | None,
    scratch: Path,
    monitor: Monitor,
    max_seconds: float = MAX_SECONDS,
) -> "Batch":
    """The readings of typed words lie in `scratch`, which must stay until the batch has run."""
    from infer.convert.cast_batch import CastBatch  # Late: torch takes seconds to import.

    def named(own: str | None) -> str:
        if not (name := own or voice):
            raise VoicewrightError(Message("No voice is given. Name one, as with --voice."))
        return name

    assert isinstance(batch, CastBatch)
    for what, given in (("people", people), ("spans", spans)):
        if given is not None and not given:  # Converting everything instead would surprise.
            raise VoicewrightError(f"There are no {what} to convert. Give some, or None.")
    if not spans:
        if not people:
            named(None)
        elif isinstance(batch.options, CoverOptions):
            check_one_song(batch)
        voices = {
            check_value("person's number", int, number, (1, 9999)): workspace.existing_voice(
                named(own)
            )
            for number, own in check_value("people", dict, people or {}).items()
        }
        return replace(batch, people=voices)
    if people or (isinstance(batch.options, ConvertOptions) and batch.options.has_span):
        raise VoicewrightError(
            Message("Spans cannot go with people, or with a start or an end. Give only the spans.")
        )
    if not _is_one_file(batch):
        raise VoicewrightError(Message("Spans belong to one file. Give only that one."))
    listed = [replace(each, voice=named(each.voice)) for each in _listed(workspace, spans)]
    # All that can be refused is, before any words are read.
    paths = [workspace.existing_voice(named(each.voice)) for each in listed]
    find_files(Path(each.take) for each in listed if each.take)
    texts = {
        index: lines_of_text(each.text, f"The span at {clock(each.seconds[0])}")
        for index, each in enumerate(listed)
        if each.text
    }
    for index, lines in texts.items():
        span, take = listed[index], scratch / f"words-{index}.wav"
        synthesise_speech(
            workspace, lines, named(span.voice), take, AUTO, 1, monitor, max_seconds / len(texts)
        )
        listed[index] = replace(span, text=None, take=str(take))
    pairs = zip(listed, paths, strict=True)
    return replace(batch, spans=tuple(replace(span, voice=str(path)) for span, path in pairs))


def check_one_song(batch: "Batch") -> None:
    if not _is_one_file(batch):
        raise VoicewrightError(Message("Singers and notes belong to one song. Give only that one."))


def _is_one_file(batch: "Batch") -> bool:
    return len(batch.files) <= 1 and not any(map(is_zip, batch.files))


def _listed(workspace: Workspace, spans: Spans) -> list[Span]:
    if not isinstance(spans, list | tuple):
        return read_labels(pasted_path(check_value("spans", str, spans)), workspace.voice_paths())
    if not all(isinstance(each, Span) for each in spans):
        raise VoicewrightError("The spans are no list of `Span`. Give that, or a file of labels.")
    return in_order(spans)
