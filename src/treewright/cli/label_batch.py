"""`treewright label` on many files: one process, one file per thread, and one table."""

import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import typer

from treewright.cli.label_job import LabelJob, LabelResult, label_loaded_image
from treewright.cli.label_table import write_table
from treewright.runtime.errors import ImageError, TreewrightError
from treewright.runtime.io.images.formats import is_zarr
from treewright.runtime.jit.threads import map_threaded, resolve_worker_count

# From this size, files run one at a time to limit memory.
LARGE_FILE_BYTES = 50_000_000


def label_batch(jobs: list[LabelJob], workers: int | None) -> None:
    """Run `jobs`. Report each file that fails, and still write the others' results."""
    thread_count = resolve_worker_count(workers)
    first_job = jobs[0]
    is_sequential = (
        len(jobs) == 1
        or max(_get_file_size(job.image) for job in jobs) >= LARGE_FILE_BYTES
    )
    threads_per_file, concurrent_files = (
        (thread_count, 1) if is_sequential else (1, thread_count)
    )
    lock = threading.Lock()
    with typer.progressbar(
        length=len(jobs),
        label="labeling",
        show_pos=True,
        file=sys.stderr,
        hidden=not sys.stderr.isatty(),
    ) as bar:

        def run_job(job: LabelJob) -> LabelResult | str:
            # The label-image check is slower than labeling, so only the first file has
            # it.
            result = _try_label_file(
                job._replace(prints_hints=job is first_job), threads_per_file
            )
            with lock:
                bar.update(1)
            return result

        results = list(
            zip(jobs, map_threaded(run_job, jobs, concurrent_files), strict=True)
        )
    successes = [
        (job, result) for job, result in results if isinstance(result, LabelResult)
    ]
    errors = [result for _, result in results if isinstance(result, str)]
    for message in errors:
        print(message, file=sys.stderr)
    if first_job.stats and successes:
        tables = [
            {"file": str(job.image), **(result.table or {})}
            for job, result in successes
        ]
        with ExitStack() as staged_files:
            write_table(staged_files, first_job.stats, tables)
    for job, result in successes:
        job.print_status(
            f"{job.image}: {result.format_summary()}; foreground: {result.foreground_description}"
        )
    if errors:
        raise TreewrightError(
            f"{len(errors)} of {len(jobs)} files could not be labeled"
        )


def _try_label_file(job: LabelJob, workers: int) -> LabelResult | str:
    """Return the result of `job`, or an error message that names its file."""
    from treewright.runtime.io.images.files import load_image

    try:
        if is_zarr(job.image):
            raise ImageError("a Zarr array needs a command of its own")
        with ExitStack() as staged_files:
            return label_loaded_image(
                job, load_image(job.image, job.read_options), workers, staged_files
            )
    except MemoryError:
        message = "there is not enough memory for it"
    except Exception as error:  # the other files' work must not be lost
        message = str(error) if isinstance(error, TreewrightError) else repr(error)
    return f"{job.image}: {message.removeprefix(f'{job.image}: ')}"


def _get_file_size(path: Path) -> int:
    with suppress(OSError):  # reading the file reports the error
        return path.stat().st_size
    return 0
