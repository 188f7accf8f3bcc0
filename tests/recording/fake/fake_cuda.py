"""The fake library, for the tests' programs. They install it as a package, so its lines are not the user's."""

import contextlib
import ctypes

cuda = ctypes.CDLL("libcuda.so.1")
cuda.fake_nvtx.restype = ctypes.c_size_t
cuda.fake_nvtx_payload.restype = ctypes.c_size_t


def nvtx(module, callback_id, first=None, second=None):
    return ctypes.c_size_t(cuda.fake_nvtx(module, callback_id, first, second))


@contextlib.contextmanager
def nvtx_range(name):
    nvtx(1, 9, name.encode())
    yield
    nvtx(1, 11)


def words(*values):
    """An array of 64-bit words, in which a buffer or another array stands for its address."""
    array = (ctypes.c_uint64 * len(values))(*(v if isinstance(v, int) else ctypes.addressof(v) for v in values))
    array.kept = values
    return array


def payloads(entry_name, flags, kind, value):
    """Registers a schema of one entry in the default domain, and gives a list of one payload of it."""
    entry = words(flags, kind, ctypes.create_string_buffer(entry_name), 0, 0, 0, 0, 0)
    schema = cuda.fake_nvtx_payload(0, None, words(1 << 4 | 1 << 5, 0, 1, 0, entry, 1, 8, 0, 0, 0), None)
    return words(schema, 8, words(value))


def item(stream=0):
    cuda.cudaMemcpyAsync(stream, 4)
    cuda.cudaStreamSynchronize(stream)
