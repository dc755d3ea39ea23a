"""Selects the spatial axes of a stored array. Frames and channels are not depth."""

from collections.abc import Sequence

from treewright.runtime.errors import ImageError

# An axis's contents, by its type in OME-Zarr or its name there, in xarray or in
# tifffile.
_NON_SPATIAL_AXES = {
    **dict.fromkeys(["t", "time", "frame", "frames"], "frames"),
    **dict.fromkeys(["c", "ch", "channel", "channels", "band", "bands"], "channels"),
    "other": "separate images",
}
_SPATIAL_AXES = ("z", "y", "x", "space")
_MAX_UNNAMED_CHANNELS = 8


def choose_axes(
    shape: Sequence[int],
    names: Sequence[str] | None,
    dimensions: int | None,
    channel: int | None,
) -> tuple[list[int], int | None]:
    """Return the image's axes and the channel axis. All other axes have length 1.

    `dimensions` is the number of axes that the user requested, if any. Axes named z, y
    and x are returned in that order, and others in stored order.
    """
    channel_axis = (
        None if channel is None else _find_channel_axis(shape, names, channel)
    )
    other_axes = [axis for axis in range(len(shape)) if axis != channel_axis]
    if channel_axis is None:
        image_axes = _find_image_axes(shape, names, dimensions)
    else:
        other_names = [names[axis] if names else "" for axis in other_axes]
        image_axes = _find_image_axes(
            [shape[axis] for axis in other_axes], other_names, dimensions
        )
    return _sort_axes([other_axes[axis] for axis in image_axes], names), channel_axis


def _sort_axes(axes: list[int], names: Sequence[str] | None) -> list[int]:
    """Sort `axes` as z, y, x if each has one of those names."""
    axis_names = {axis: names[axis].lower() if names else "" for axis in axes}
    if {*axis_names.values()} <= {*"zyx"}:
        return sorted(axes, key=axis_names.__getitem__, reverse=True)
    return axes


def _find_channel_axis(
    shape: Sequence[int], names: Sequence[str] | None, channel: int
) -> int | None:
    """Return the axis that holds `channel`, or None for a single-channel image.

    If no axis is named as channels, use a short, unnamed first or last axis.
    """
    axis_names = [name.lower() for name in names or [""] * len(shape)]
    long_axes = [axis for axis, length in enumerate(shape) if length > 1]
    candidates = [
        axis
        for axis in long_axes
        if _NON_SPATIAL_AXES.get(axis_names[axis]) == "channels"
    ]
    if not candidates and len(long_axes) > 2:
        end_axes = [
            axis
            for axis in (long_axes[0], long_axes[-1])
            if axis_names[axis] not in _SPATIAL_AXES
        ]
        end_axes = [
            axis
            for axis in end_axes
            if _NON_SPATIAL_AXES.get(axis_names[axis]) != "frames"
        ]
        candidates = [axis for axis in end_axes if shape[axis] <= _MAX_UNNAMED_CHANNELS]
    if len(candidates) > 1:
        raise ImageError(
            f"its channels may lie along axis {candidates[0]} or {candidates[1]} of {tuple(shape)}"
        )
    count = shape[candidates[0]] if candidates else 1
    if channel >= count:
        description = f"channels 0 to {count - 1}" if candidates else "only channel 0"
        raise ImageError(f"it has {description}, and no channel {channel}")
    return candidates[0] if candidates else None


def _find_image_axes(
    shape: Sequence[int], names: Sequence[str] | None, dimensions: int | None
) -> list[int]:
    contents = [
        _NON_SPATIAL_AXES.get(name.lower()) for name in names or [""] * len(shape)
    ]
    is_unnamed_volume = names is None and len(shape) == 3
    if is_unnamed_volume and min(shape[:2]) > 16 and shape[2] in (3, 4):
        contents[2] = "planes that may be a colour image"
    dropped_axes = [axis for axis, length in enumerate(shape) if length == 1]
    dropped_axes.sort(key=lambda axis: contents[axis] is None)
    target_dimensions = dimensions or (3 if is_unnamed_volume else 2)
    del dropped_axes[max(len(shape) - target_dimensions, 0) :]
    image_axes = [axis for axis in range(len(shape)) if axis not in dropped_axes]
    for axis in image_axes:
        if (
            contents[axis]
            and shape[axis] > 1
            and not dimensions == len(image_axes) == 3
        ):
            is_time = contents[axis] in ("frames", "separate images")
            hint = "save one image alone" if is_time else "choose one with --channel"
            if len(image_axes) == 3:
                hint += ", or ask for a volume with --connectivity 26"
            raise ImageError(f"it holds {shape[axis]} {contents[axis]}; {hint}")
    if len(image_axes) not in (2, 3):
        raise ImageError(f"expected a 2D or 3D image, not one of shape {shape}")
    return image_axes
