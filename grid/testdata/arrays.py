"""write DIR: has NumPy save arrays in every way it can. check DIR: reads those that Save made of them.

Element i, in row-major order, is i % 127; a complex one also has the imaginary part 1.
"""
import glob
import pickle
import sys

import numpy as np

TYPES = "int8 uint8 int16 uint16 int32 uint32 int64 uint64 float32 float64 complex64 complex128".split()


def array(name, shape):
    a = (np.arange(np.prod(shape, dtype=int)) % 127).astype(name).reshape(shape)
    return a + np.array(1j, name) if name.startswith("complex") else a


def write(folder):
    def save(name, shape, order, layout, version):
        a = array(name, shape).astype(np.dtype(name).newbyteorder(order), order=layout)
        path = f"{folder}/{name}-{'x'.join(map(str, shape))}-{'big' if order == '>' else 'little'}{layout}{version}.npy"
        with open(path, "wb") as f:
            np.lib.format.write_array(f, a, version=(version, 0))

    for i, name in enumerate(TYPES):
        save(name, (3, 4, 5), "<", "CF"[i % 2], 1 + i % 3)
        save(name, (7, 2), ">", "FC"[i % 2], 1 + (i + 1) % 3)
    for shape in (0,), (3, 0, 2), (1,), (2,) * 8:
        save("float64", shape, "<", "F", 1)
    for layout in "CF":  # in several pieces
        save("complex128", (3, 300, 250), ">", layout, 1)
    np.savez(f"{folder}/zip.npz", a=np.ones(3))
    with open(f"{folder}/pickle.bad", "wb") as f:
        pickle.dump(np.ones(3), f)
    others = {"objects": np.array([{}, 1]), "records": np.zeros(2, "i4,f8"), "bool": np.ones(2, bool), "scalar": np.float64(1)}
    for name, a in others.items():
        with open(f"{folder}/{name}.bad", "wb") as f:
            np.save(f, a)


def check(folder):
    for path in glob.glob(f"{folder}/*.npy"):
        want, got = np.load(path), np.load(path + ".saved", mmap_mode="r" if "0" not in path.split("-")[-2] else None)
        assert got.dtype.name == want.dtype.name and np.array_equal(got, want), path


{"write": write, "check": check}[sys.argv[1]](sys.argv[2])
