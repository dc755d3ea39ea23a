"""Zarr arrays in directories. A result becomes one only when its last chunk is written."""

import math
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from numpy.typing import DTypeLike, NDArray
from zarr.codecs import BloscCodec
from zarr.storage import LocalStore, MemoryStore, StorePath

from treewright.dask.zarr_metadata import read_axis_names, read_voxel_size
from treewright.runtime.errors import ImageError, TreewrightError
from treewright.runtime.io.files import translate_write_errors
from treewright.runtime.io.images.axes import choose_axes
from treewright.runtime.io.images.spacing import Spacing, are_sizes_known

# Enough to dwarf the cost of scheduling a task, and its labels take only 32 MiB.
TASK_PIXELS = 1 << 23


class StagedArray(NamedTuple):
    """An output array while it is being written."""

    directory: Path  # temporary
    output_path: Path  # for error messages


@dataclass(frozen=True)
class ZarrImage:
    """A Zarr array, less its channels and the axes of length 1 that OME-Zarr adds."""

    array: zarr.Array[Any]
    directory: Path
    axes: Sequence[int]
    channel: int = 0  # the index along the one other axis that may be longer than 1
    spacing: Spacing | None = None
    output_path: Path | None = None  # for error messages, if `directory` is temporary

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[axis] for axis in self.axes)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.array.dtype)

    @property
    def stored_order(self) -> list[int]:
        """The indices of the image's axes, in the order in which `array` has them."""
        return sorted(range(self.ndim), key=self.axes.__getitem__)

    def compute_task_shape(self) -> tuple[int, ...]:
        """A whole number of stored files, as near to a cube as they allow."""
        sides = [(self.array.shards or self.array.chunks)[axis] for axis in self.axes]
        while 2 * math.prod(sides) <= TASK_PIXELS:
            short = [i for i, side in enumerate(sides) if side < self.shape[i]]
            if not short:
                break
            sides[min(reversed(short), key=sides.__getitem__)] *= 2
        return tuple(sides)

    def __getitem__(self, region: tuple[slice, ...]) -> NDArray[Any]:
        with self._translate_errors("read"):
            block = np.asarray(self.array[self._make_selection(region)])
        return block.transpose(np.argsort(self.stored_order))

    def __setitem__(self, region: tuple[slice, ...], block: NDArray[Any]) -> None:
        with self._translate_errors("write"):
            self.array[self._make_selection(region)] = block.transpose(
                self.stored_order
            )

    def read_center_sample(self) -> NDArray[Any]:
        """A small part from the middle of the image."""
        radius = 256 if self.ndim == 2 else 32
        return self[
            tuple(slice(max(n // 2 - radius, 0), n // 2 + radius) for n in self.shape)
        ]

    def _make_selection(self, region: tuple[slice, ...]) -> tuple[slice | int, ...]:
        slices = dict(zip(self.axes, region, strict=True))
        sides = enumerate(self.array.shape)
        return tuple(
            slices.get(axis, self.channel if n > 1 else 0) for axis, n in sides
        )

    @contextmanager
    def _translate_errors(self, verb: str) -> Iterator[None]:
        # Zarr would read a missing directory as zeros, and write to a new one unseen.
        if not self.directory.is_dir():
            raise ImageError(
                f"{self.directory}: a worker cannot see this directory;"
                " every worker needs it at the same path"
            )
        try:
            yield
        except Exception as error:  # the codecs raise many kinds for a damaged chunk
            cause = getattr(error, "strerror", None) or error
            path = self.output_path or self.directory
            raise ImageError(f"{path}: cannot {verb}: {cause}") from error


def open_image(
    path: Path, dimensions: int | None = None, channel: int | None = None
) -> ZarrImage:
    if not path.exists():
        raise ImageError(f"{path}: No such file or directory")
    try:
        node = zarr.open(LocalStore(path.resolve(), read_only=True), mode="r")
        inside = node.members(max_depth=None) if isinstance(node, zarr.Group) else ()
        arrays = {
            name: member for name, member in inside if isinstance(member, zarr.Array)
        }
    except Exception as error:  # as does the reader of the metadata
        raise ImageError(f"{path}: cannot read it as Zarr: {error}") from error
    if isinstance(node, zarr.Group):
        if len(arrays) != 1:
            array_list = "".join(f"\n  {path / name}" for name in sorted(arrays)[:10])
            raise ImageError(
                f"{path}: this is a group of {len(arrays)} arrays; name one{array_list}"
            )
        (node,) = arrays.values()
    if node.dtype.kind not in "buifc":
        raise ImageError(f"{path}: an image must hold numbers, not {node.dtype}")
    try:
        names = read_axis_names(node, path.resolve() / node.path)
        axes, _ = choose_axes(node.shape, names, dimensions, channel)
        spacing = read_voxel_size(path.resolve() / node.path, axes)
        return ZarrImage(node, path.resolve(), axes, channel or 0, spacing)
    except ImageError as error:
        raise ImageError(f"{path}: {error}") from error


def create_array_without_metadata(
    staged: StagedArray,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    like: ZarrImage | None = None,
    store: MemoryStore | None = None,
) -> ZarrImage:
    """An array that takes chunks, but that nothing can open until its metadata is written."""
    plan = zarr.create_array(
        MemoryStore(),
        shape=shape,
        dtype=np.dtype(dtype),
        chunks="auto" if like is None else like.array.chunks,
        shards=None if like is None else like.array.shards,
        compressors=BloscCodec(cname="lz4"),
    )
    store_path = StorePath(LocalStore(staged.directory) if store is None else store)
    array = zarr.Array.from_dict(store_path, plan.metadata.to_dict())
    axes = range(len(shape)) if like is None else like.axes
    return ZarrImage(array, staged.directory, axes, output_path=staged.output_path)


def write_array_metadata(
    stored: ZarrImage, count: int, spacing: Spacing | None
) -> None:
    """Write `zarr.json`, without which the chunks are not an array."""
    attributes: dict[str, Any] = {"components": count}
    if spacing and are_sizes_known(spacing.sizes):
        sizes = spacing.select_axes(stored.stored_order).sizes
        attributes |= {"spacing": list(sizes), "unit": spacing.unit}
    with translate_write_errors(stored.output_path or stored.directory):
        stored.array.update_attributes(attributes)


def write_labels(
    staged: StagedArray,
    labels: NDArray[np.integer[Any]],
    count: int,
    spacing: Spacing | None,
) -> None:
    """Write labels that are in memory."""
    # Zarr's own concurrent writes go on after one fails, and would recreate the directory.
    files: dict[str, Any] = {}
    store = MemoryStore(files)
    target = create_array_without_metadata(
        staged, labels.shape, labels.dtype, store=store
    )
    target[(slice(None),) * labels.ndim] = labels
    write_array_metadata(target, count, spacing)
    with translate_write_errors(staged.output_path):
        for key, content in files.items():
            path = staged.directory / key
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.to_bytes())


@contextmanager
def stage_array(path: Path) -> Iterator[StagedArray]:
    """Yield a staging directory that replaces `path` if the block succeeds."""
    target = path.resolve()
    if target.exists() and not _is_replaceable(target):
        raise TreewrightError(
            f"{path}: this exists and is not a Zarr array; choose another name"
        )
    tag = os.urandom(6).hex()
    staging_directory = target.with_name(f".draft-{tag}")
    old = target.with_name(f".old-{tag}")
    with translate_write_errors(path):
        staging_directory.mkdir()
    try:
        yield StagedArray(staging_directory, path)
        with translate_write_errors(path):
            if target.exists():
                target.rename(old)
            staging_directory.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(old, ignore_errors=True)
        shutil.rmtree(staging_directory, ignore_errors=True)


def _is_replaceable(directory: Path) -> bool:
    if not directory.is_dir():
        return False
    try:
        zarr.open_array(LocalStore(directory, read_only=True), mode="r")
    except OSError, ValueError:
        return not any(directory.iterdir())
    return True
