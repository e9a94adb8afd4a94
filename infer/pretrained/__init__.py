"""Pretrained weights: what there is, where it lies on this machine, and downloading it."""
