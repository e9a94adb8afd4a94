"""A speaker model of toy size with random weights, made of the operations that CAM++ has."""

import functools
import io
import warnings

import torch
from torch import nn
from torch.nn import functional as F

from infer.pretrained.catalogue import CAMPPLUS, catalogue

FILE = catalogue()[CAMPPLUS].files[0]


class TinySpeakerModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.plane = nn.Conv2d(1, 2, 3, (4, 1), 1)
        self.norm, self.line = nn.BatchNorm1d(40), nn.Conv1d(40, 8, 3, 2, 2, dilation=2)
        self.head = nn.Conv1d(16, 12, 1)

    def forward(self, bands):
        hidden = self.plane(bands.permute(0, 2, 1).unsqueeze(1)).relu()
        hidden = self.line(self.norm(hidden.reshape(hidden.shape[0], -1, hidden.shape[3])))
        pooled = F.avg_pool1d(hidden, 100, 100, ceil_mode=True)
        context = pooled.unsqueeze(-1).expand(*pooled.shape, 100).reshape(*pooled.shape[:-1], -1)
        hidden = hidden * context[..., : hidden.shape[-1]].sigmoid()
        moments = torch.cat([hidden.mean(dim=-1), hidden.std(dim=-1)], dim=-1)
        return self.head(moments.unsqueeze(-1)).squeeze(-1)


def tiny_speaker_model():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return TinySpeakerModel().eval()


@functools.cache
def exported():
    file, axes = io.BytesIO(), {"x": {0: "N", 1: "T"}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            tiny_speaker_model(),
            torch.zeros(1, 100, 80),
            file,
            input_names=["x"],
            dynamic_axes=axes,
            opset_version=13,
            dynamo=False,
        )
    return file.getvalue()


def stock_speaker_model(models):
    (folder := models / CAMPPLUS).mkdir(parents=True, exist_ok=True)
    (folder / FILE).write_bytes(exported())
    return folder / FILE
