from runtime.files import tensor_file
from runtime.files.tensor_file import nest
from train.engines.compact.base import BASE, halved


def write_base(path, gan, steps, credit):
    t = {}
    for n, net in gan.networks.items():
        t |= nest(n, halved(net))
    tensor_file.write(path, BASE, {"steps": steps, "credit": credit}, t)
