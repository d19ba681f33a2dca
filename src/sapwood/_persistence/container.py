"""The file: a versioned prefix, a JSON header, raw arrays and a checksum (docs/file-format.md)."""

import os
import stat
import struct
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from io import TextIOBase
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from sapwood._model.validation import check_condition
from sapwood._persistence.records import FORMAT_VERSION, check_version

Bytes = NDArray[np.uint8]
FileOrPath = str | os.PathLike[str] | BinaryIO

ALIGNMENT = 16
_MAGIC = b"\x89SAPWOOD\r\n\x1a\n"  # As in PNG, a transfer in text mode shows at once.
_PREFIX = struct.Struct("<12sIQQ")  # Magic, version, and the sizes of the header and the data.
_CHECKSUM = struct.Struct("<I")
_CHUNK_BYTES = 1 << 20
_IS_POSIX = os.name == "posix"


def compute_padding(n_bytes: int) -> int:
    """Return how many bytes must follow `n_bytes` for the next part to be aligned."""
    return -n_bytes % ALIGNMENT


def _write_parts(file: BinaryIO, parts: Sequence[Any]) -> None:
    checksum = 0
    for part in parts:
        _write_all(file, part)
        checksum = zlib.crc32(part, checksum)
    _write_all(file, _CHECKSUM.pack(checksum))
    file.flush()


def _write_all(file: BinaryIO, data: Any) -> None:
    """An unbuffered file may accept only some of the bytes in one call."""
    view = memoryview(data)
    while view:
        view = view[file.write(view) :]


def _replace_file(target: str, parts: Sequence[Any]) -> None:
    """Replace a regular file atomically, and keep its mode and, where permitted, its owner."""
    directory = os.path.dirname(target)
    temporary_path = os.path.join(directory, f".sapwood-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary_path, "xb") as file:
            with suppress(FileNotFoundError):
                status = os.stat(target)
                for owner in ((-1, status.st_gid), (status.st_uid, -1)) if _IS_POSIX else ():
                    with suppress(PermissionError):
                        os.fchown(file.fileno(), *owner)
                os.chmod(temporary_path, stat.S_IMODE(status.st_mode))
            _write_parts(file, parts)
            os.fsync(file.fileno())
        os.replace(temporary_path, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary_path)
    if _IS_POSIX:  # The new name is durable only once its directory is.
        with suppress(PermissionError), ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
            os.fsync(descriptor)


def write_file(path: FileOrPath, header: bytes, arrays: Sequence[Bytes]) -> None:
    """Write to a file object, a pipe or a device; replace a regular file, or leave it as it was."""
    header += b" " * compute_padding(len(header))
    data: list[Any] = [
        part for array in arrays for part in (array, bytes(compute_padding(len(array))))
    ]
    parts = [_PREFIX.pack(_MAGIC, FORMAT_VERSION, len(header), sum(map(len, data))), header, *data]
    if not isinstance(path, str | os.PathLike):
        _write_parts(path, parts)
    elif os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as file:
            _write_parts(file, parts)
    else:
        try:
            _replace_file(os.path.realpath(path), parts)
        except OSError as error:
            if error.filename is None:
                raise
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def check_file_or_path(path: Any, method: str) -> None:
    """Raise unless `path` is a path, or a binary file object that has `method`."""
    is_file = hasattr(path, method) and not isinstance(path, TextIOBase)
    if not (is_file or isinstance(path, str | os.PathLike)):
        raise TypeError(f"path must be a path or a binary file object, got {type(path).__name__}.")


def _read_bytes(file: BinaryIO, n_bytes: int) -> bytearray:
    """Read up to `n_bytes`. Memory follows the bytes that arrive, not a damaged size."""
    content = bytearray()
    while chunk := file.read(min(n_bytes - len(content), _CHUNK_BYTES)):
        content += chunk
    return content


def _read_parts(file: BinaryIO) -> tuple[int, bytes, Bytes]:
    prefix = _read_bytes(file, _PREFIX.size)
    check_condition(prefix.startswith(_MAGIC), "It is not a sapwood model.")
    check_condition(len(prefix) == _PREFIX.size, "The file is truncated.")
    _, version, n_header, n_data = _PREFIX.unpack(prefix)
    check_version(version)
    header, data, checksum = (_read_bytes(file, n) for n in (n_header, n_data, _CHECKSUM.size))
    size, expected_size = (
        len(header) + len(data) + len(checksum),
        n_header + n_data + _CHECKSUM.size,
    )
    check_condition(
        size == expected_size,
        f"It is truncated or damaged: {expected_size - size} bytes are missing.",
    )
    expected_checksum = zlib.crc32(data, zlib.crc32(prefix + header))
    check_condition(
        checksum == _CHECKSUM.pack(expected_checksum), "It is damaged: the checksum differs."
    )
    return version, bytes(header), np.frombuffer(data, np.uint8)


def read_file(path: FileOrPath) -> tuple[int, bytes, Bytes]:
    """Return the format version, the header and the data of a whole, undamaged file."""
    if not isinstance(path, str | os.PathLike):
        return _read_parts(path)
    with open(path, "rb") as file:
        parts = _read_parts(file)
        check_condition(not file.read(1), "It is damaged: more bytes follow the checksum.")
    return parts
