"""Which files `treewright label` reads, and where it writes."""

from importlib.util import find_spec
from pathlib import Path

from typer import BadParameter

from treewright.cli.label_job import LabelJob
from treewright.cli.label_table import STANDARD_OUTPUT
from treewright.runtime.errors import TreewrightError
from treewright.runtime.io.files import reject_path_conflicts
from treewright.runtime.io.images import formats

NAME_PLACEHOLDER = "{name}"  # in an output path, the stem of the input image

_ZARR_DEPENDENCIES = ("cryptography", "dask", "distributed", "zarr")


def is_image_directory(path: Path) -> bool:
    return path.is_dir() and not formats.is_zarr(path)


def expand_image_paths(arguments: list[Path]) -> list[Path]:
    """Replace each directory with its images, and remove duplicate paths."""
    groups = (
        formats.list_images(path) if is_image_directory(path) else [path]
        for path in arguments
    )
    return list(dict.fromkeys(path for group in groups for path in group))


def make_image_job(job: LabelJob, image: Path, is_batch: bool) -> LabelJob:
    """Return `job` for `image`, with the placeholder in its output paths replaced."""
    is_chunked = not is_batch and formats.is_zarr(image)

    def resolve_output(
        path: Path | None, option: str, suffixes: tuple[str, ...]
    ) -> Path | None:
        if path is None:
            return None
        if is_batch and NAME_PLACEHOLDER not in str(path):
            example = f"out/{NAME_PLACEHOLDER}{suffixes[1]}"
            raise BadParameter(
                f"for many images, {option} needs {NAME_PLACEHOLDER}: '{example}'"
            )
        if formats.get_suffix(path) not in suffixes:
            raise BadParameter(f"{option} must end in {', '.join(suffixes)}: {path}")
        return Path(str(path).replace(NAME_PLACEHOLDER, formats.get_stem(image)))

    output = resolve_output(
        job.output, "--output", (".zarr",) if is_chunked else formats.LABEL_SUFFIXES
    )
    preview = resolve_output(job.preview, "--preview", formats.PREVIEW_SUFFIXES)
    return job._replace(image=image, output=output, preview=preview)


def check_outputs(inputs: list[Path], jobs: list[LabelJob]) -> None:
    """Check that every output can be written, before any work starts."""
    first_job = jobs[0]
    outputs = [path for job in jobs for path in (job.output, job.preview) if path]
    if first_job.stats and first_job.stats != STANDARD_OUTPUT:
        outputs.append(first_job.stats)
        if len(jobs) > 1 and first_job.stats.is_dir():
            raise TreewrightError(f"{first_job.stats}: cannot write: it is a directory")
    reject_path_conflicts(inputs, outputs)
    for path in outputs:
        if not path.resolve().parent.is_dir():
            raise TreewrightError(f"{path}: cannot write: its directory does not exist")
    if first_job.output:
        formats.require_library(first_job.output)
    uses_zarr = any(
        map(formats.is_zarr, filter(None, [first_job.image, first_job.output]))
    )
    if uses_zarr and not all(map(find_spec, _ZARR_DEPENDENCIES)):
        raise TreewrightError("Zarr needs an extra: pip install 'treewright[dask]'")
