import shutil

import pytest
import torch
from hypothesis import settings

from tests.support import TINY_STEPS, sung, train_in_process, write_audio
from voicewright import Workspace

settings.register_profile("seeded", derandomize=True, max_examples=20, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A real HuBERT of toy size with random weights, stored the way ContentVec is published."""
    import transformers

    config = transformers.HubertConfig(
        hidden_size=16,
        num_hidden_layers=12,
        num_attention_heads=2,
        intermediate_size=16,
        conv_dim=(8,) * 7,
        num_conv_pos_embeddings=8,
        num_conv_pos_embedding_groups=2,
    )
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("encoder")
    config.save_pretrained(folder)
    torch.save(transformers.HubertModel(config).state_dict(), folder / "pytorch_model.bin")
    return folder


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for index in range(4):
        write_audio(folder / f"take {index}.wav", sung(3, 220, seed=index))
    return folder


@pytest.fixture
def workspace(tmp_path, tiny_encoder):
    shutil.copytree(tiny_encoder, tmp_path / "home" / "models" / "contentvec")
    return Workspace(tmp_path / "home")


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory, tiny_encoder, recordings):
    workspace = Workspace(tmp_path_factory.mktemp("trained"))
    shutil.copytree(tiny_encoder, workspace.root / "models" / "contentvec")
    train_in_process(workspace, recordings, "Ada", steps=TINY_STEPS)
    return workspace


@pytest.fixture
def trained(trained_once, tmp_path):
    """A workspace of this test's own that holds the voice "Ada", who sings around 220 Hz."""
    return Workspace(shutil.copytree(trained_once.root, tmp_path / "trained"))
