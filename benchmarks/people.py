"""Make interviews of pairs of speakers, and measure how much speech goes to the right person.

    python -m benchmarks.people FOLDER FOLDER... [--music FILE] [--out FOLDER]

Each folder holds one speaker, and is also checked by itself for a false split.
"""

import argparse
import tempfile
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

import voicewright
from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE, FRAME_RATE, Samples
from infer.audio.loudness import ACTIVE_DB, loudness_db
from infer.audio.read import decode
from infer.audio.waveform import Audio
from infer.audio.write import write_audio
from infer.features.analysis import sounding_part
from runtime.files.user_files import find_files

_INTRO_SECONDS, _PAUSE_SECONDS, _ROOM = 12, (0.05, 0.7), 3e-4


def utterances(folder: Path) -> list[Samples]:
    """Return each recording levelled, and without the silence around it."""
    decoded = (decode(file, print) for file in find_files([folder]))
    levelled = (Audio(each.for_analysis()[0], ANALYSIS_RATE) for each in decoded)
    return [each.part(*sounding_part(each, 0.04)).samples[:] for each in levelled]


def interview(
    speakers: Sequence[Sequence[Samples]], intro: Samples, seed: int = 0
) -> tuple[Audio, np.ndarray]:
    """Take turns of one to three utterances. Also return who speaks in each frame, or else -1."""
    draws, left = np.random.default_rng(seed), [list(each) for each in speakers]
    pieces, truth = [intro], [np.full(len(intro) // ANALYSIS_HOP, -1)]
    while all(left):
        for who, own in enumerate(left):
            for _ in range(min(len(own), int(draws.integers(1, 4)))):
                said = own.pop(0) * (1, 0.6, 0.8)[who % 3]
                frames = -(-len(said) // ANALYSIS_HOP) + round(
                    draws.uniform(*_PAUSE_SECONDS) * FRAME_RATE
                )
                pieces.append(np.pad(said, (0, frames * ANALYSIS_HOP - len(said))))
                truth.append(np.where(loudness_db(pieces[-1]) > ACTIVE_DB, who, -1))
    sound = np.concatenate(pieces)
    sound += _ROOM * draws.standard_normal(len(sound), np.float32)
    return Audio(sound, ANALYSIS_RATE), np.concatenate(truth)


def right_share(people: Sequence[voicewright.Person], truth: np.ndarray) -> float:
    """Each speaker may claim one of the people. Speech that goes to any other is wrong."""
    shared = np.zeros((len(people), truth.max() + 1))
    for row, person in zip(shared, people, strict=True):
        for turn in () if person.is_music else person.turns:
            heard = truth[round(turn.start * FRAME_RATE) : round(turn.end * FRAME_RATE)]
            row += np.bincount(heard[heard >= 0], minlength=len(row))
    return float(shared[linear_sum_assignment(shared, maximize=True)].sum() / (truth >= 0).sum())


def described(people: Sequence[voicewright.Person]) -> str:
    return ", ".join(f"{each.title}: {each.seconds:.0f} s" for each in people)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--music", type=Path, help="a file for each interview to begin with")
    parser.add_argument("--out", type=Path, help="the folder in which to keep the interviews")
    given = parser.parse_args()
    intro = np.zeros(0, np.float32)
    if given.music:
        music = decode(given.music, print).for_analysis()[0]
        intro = music[len(music) // 2 :][: _INTRO_SECONDS * ANALYSIS_RATE]
    speech = {folder: utterances(folder) for folder in given.folders}
    with tempfile.TemporaryDirectory() as scratch:
        workspace = voicewright.Workspace(scratch)
        for folder in given.folders:
            print(f"{folder}: {described(voicewright.find_people(workspace, folder))}")
        for first, second in combinations(range(len(speech)), 2):
            pair = given.folders[first], given.folders[second]
            audio, truth = interview([speech[each] for each in pair], intro)
            write_audio(path := (given.out or Path(scratch)) / f"{first}-{second}.wav", audio)
            people = voicewright.find_people(workspace, path)
            share = right_share(people, truth)
            print(f"{pair[0]} with {pair[1]}: {share:.1%} right. {described(people)}")


if __name__ == "__main__":
    main()
