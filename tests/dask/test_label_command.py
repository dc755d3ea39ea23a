import base64
import http.client
import os
import socket
import struct
from pathlib import Path

import dask
import numpy as np
import polars as pl
import psutil
import pytest
import zarr
from distributed import Client, Security
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal
from scipy import ndimage
from skimage.filters import threshold_otsu

from treewright import TreewrightError
from treewright.dask import zarr_files, zarr_labeling

GREY = (np.random.default_rng(0).random((20, 30, 40)) ** 6 * 255).astype(np.uint8)


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(zarr_files, "TASK_PIXELS", 4000)
    zarr.create_array("in.zarr", data=GREY, chunks=(8, 8, 8))


@pytest.fixture
def label(cli, cluster):
    tls = cluster.security.get_tls_config_for_role("client")
    keys = {
        "distributed.comm.tls.ca-file": tls["ca_file"],
        "distributed.comm.tls.client.cert": tls["cert"],
        "distributed.comm.tls.client.key": tls["key"],
    }

    def run(*arguments):
        with dask.config.set(keys):
            return cli("label", *arguments, "--scheduler", cluster.scheduler_address)

    return run


def label_with_scipy(foreground):
    return ndimage.label(foreground, np.ones((3, 3, 3)))[0]


def test_zarr_to_zarr_on_the_default_cluster(cli):
    result = cli(
        "label", "in.zarr", "-o", "out.zarr", "--stats", "s.csv", "--workers", 1
    )
    labels, out = label_with_scipy(GREY > threshold_otsu(GREY)), zarr.open_array(
        "out.zarr"
    )
    assert result.out.startswith(f"in.zarr: {labels.max()} components, 26-connected")
    assert "writing labels: 100%" in result.err
    assert_array_equal(out[:], labels, strict=True)
    assert (out.chunks, out.attrs["components"]) == ((8, 8, 8), labels.max())
    assert_array_equal(pl.read_csv("s.csv")["area"], np.bincount(labels.ravel())[1:])
    assert sorted(os.listdir()) == ["in.zarr", "out.zarr", "s.csv"]


def test_the_local_cluster_listens_on_loopback_alone(client):
    hosts = {
        connection.laddr.ip
        for pid in (os.getpid(), *client.run(os.getpid).values())
        for connection in psutil.Process(pid).net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert hosts == {"127.0.0.1"}


def test_an_old_format_group_with_leading_axes_replaces_a_result(label):
    group = zarr.create_group("ome.zarr", zarr_format=2)
    group.create_array("0", data=GREY[None, None], chunks=(1, 1, 5, 16, 16))
    zarr.create_array("out.zarr", data=np.ones((2, 2)))
    assert label("ome.zarr", "-o", "out.zarr", "--threshold", 99).status == 0
    assert_array_equal(zarr.open_array("out.zarr")[0, 0], label_with_scipy(GREY > 99))


def test_the_local_cluster_takes_no_client_without_its_key(cluster, client):
    with pytest.raises(OSError):
        Client(cluster.scheduler_address.replace("tls:", "tcp:"), timeout=0.3)
    # One that trusts the cluster, so that only the cluster can be the one to refuse.
    other_security = Security.temporary()
    other_security.tls_ca_file = cluster.security.tls_ca_file
    with pytest.raises(OSError):
        Client(cluster.scheduler_address, security=other_security, timeout=0.3)
    workers = client.scheduler_info()["workers"].values()
    assert {worker["nanny"][:6] for worker in workers} == {"tls://"}
    assert {address[:6] for address in client.nthreads()} == {"tls://"}
    for worker in workers:
        scratch = os.path.dirname(os.path.dirname(worker["local_directory"]))
        assert os.stat(scratch).st_mode & 0o077 == 0


def test_the_local_cluster_serves_no_pages(cluster, client):
    ports = client.run(lambda dask_worker: dask_worker.http_server.port).values()
    for port in (cluster.scheduler.http_server.port, *ports):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/health")
        assert connection.getresponse().status == 404
        connection.close()


def write_ome_zarr(data, axes, version):
    pyramid = {"datasets": [{"path": "0"}], "version": version}
    attributes = {"multiscales": [pyramid | ({"axes": axes} if axes else {})]}
    is_new = version == "0.5"
    group = zarr.create_group(
        "ome.zarr",
        zarr_format=2 + is_new,
        attributes={"ome": attributes} if is_new else attributes,
    )
    group.create_array("0", data=data)


def make_typed_axes(*kinds):
    return [{"name": f"axis{i}", "type": kind} for i, kind in enumerate(kinds)]


@pytest.mark.parametrize(
    ("data", "axes", "version", "message"),
    [
        (GREY, make_typed_axes("channel", "space", "space"), "0.5", "20 channels"),
        (GREY, make_typed_axes("time", "space", "space"), "0.4", "20 frames"),
        (GREY, make_typed_axes("angle", "space", "space"), "0.4", "20 separate images"),
        (GREY, ["c", "y", "x"], "0.3", "20 channels"),
        (GREY[:, None, None], None, "0.2", "20 frames"),
    ],
)
def test_frames_and_channels_are_a_volume_only_if_asked(
    cli, data, axes, version, message
):
    write_ome_zarr(data, axes, version)
    for name in ("ome.zarr", "ome.zarr/0"):
        assert message in cli("label", name).err
    assert zarr_files.open_image(Path("ome.zarr"), 3).shape == GREY.shape


def test_an_array_may_name_its_own_axes(cli):
    zarr.create_array("a.zarr", data=GREY, dimension_names=["y", "x", "band"])
    zarr.create_array(
        "b.zarr", data=GREY, attributes={"_ARRAY_DIMENSIONS": list("TYX")}
    )
    assert "40 channels" in cli("label", "a.zarr").err
    assert "20 frames" in cli("label", "b.zarr").err


def test_one_plane_among_five_axes_is_a_2d_image(label):
    write_ome_zarr(GREY[:1, None, None], list("tczyx"), "0.3")
    assert "8-connected" in label("ome.zarr", "--threshold", 99).out
    label("ome.zarr", "--threshold", 99, "--connectivity", 4, "-o", "out.zarr")
    labels = ndimage.label(GREY[0] > 99)[0]
    assert_array_equal(zarr.open_array("out.zarr")[:], labels[None, None, None])


@pytest.mark.parametrize(
    "mark", [999, base64.b64encode(struct.pack("<d", 999)).decode()]
)
def test_the_no_data_value_is_left_out(label, mark):
    data = np.array([[1, 0, 999, 999, 0, 1]], np.float32).repeat(2, axis=0)
    zarr.create_array("x.zarr", data=data, attributes={"_FillValue": mark})
    assert "2 components" in label("x.zarr").out
    assert "2 components" in label("x.zarr", "--by-value").out


def test_shards(label):
    zarr.create_array("s.zarr", data=GREY > 99, chunks=(4, 4, 4), shards=(8, 16, 16))
    assert label("s.zarr", "-o", "out.zarr").status == 0
    assert_array_equal(zarr.open_array("out.zarr")[:], label_with_scipy(GREY > 99))


def test_a_file_to_zarr(cli):
    np.save("in.npy", GREY > 99)
    assert cli("label", "in.npy", "-o", "out.zarr").status == 0
    assert_array_equal(zarr.open_array("out.zarr")[:], label_with_scipy(GREY > 99))


def test_an_interrupted_run_leaves_nothing_that_opens(label, monkeypatch):
    def interrupt(target, *_):
        assert any(target.directory.iterdir())
        with pytest.raises(FileNotFoundError):  # all that a kill would leave
            zarr.open(target.directory, mode="r")
        raise KeyboardInterrupt

    monkeypatch.setattr(zarr_labeling, "write_array_metadata", interrupt)
    zarr.create_array("out.zarr", data=np.arange(3))
    assert label("in.zarr", "-o", "out.zarr").status != 0
    assert sorted(os.listdir()) == ["in.zarr", "out.zarr"]
    assert_array_equal(zarr.open_array("out.zarr")[:], [0, 1, 2])


def test_a_damaged_chunk(label, tmp_path):
    (tmp_path / "in.zarr/c/1/1/1").write_bytes(b"damaged")
    result = label("in.zarr", "-o", "out.zarr", "--threshold", 99)
    assert (result.status, os.listdir()) == (1, ["in.zarr"])
    assert "in.zarr: cannot read" in result.err


def test_a_directory_that_a_worker_cannot_see_is_not_read_as_zeros(tmp_path):
    stored = zarr_files.open_image(tmp_path / "in.zarr")
    os.rename("in.zarr", "elsewhere")
    with pytest.raises(TreewrightError, match="cannot see this directory"):
        stored[:, :, :]


def test_no_scheduler_at_the_address(cli):
    with (
        socket.socket() as reserved_socket,
        dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}),
    ):
        reserved_socket.bind(("127.0.0.1", 0))
        result = cli(
            "label",
            "in.zarr",
            "--scheduler",
            f"127.0.0.1:{reserved_socket.getsockname()[1]}",
        )
    assert result.status == 1
    assert "cannot reach a Dask scheduler" in result.err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("missing.zarr", 1, "No such file"),
        ("papers.zarr", 1, "cannot read it as Zarr"),
        ("group.zarr", 1, "group.zarr/b"),
        ("group.zarr/a", 1, "not one of shape (2, 2, 2, 2)"),
        ("in.zarr -o in.zarr", 1, "is an input"),
        ("in.zarr -o in.zarr/labels.zarr", 1, "inside the other"),
        ("group.zarr/b -o group.zarr", 1, "inside the other"),
        ("in.zarr -o group.zarr", 1, "not a Zarr array"),
        ("in.zarr -o papers.zarr", 1, "not a Zarr array"),
        ("in.zarr -o nowhere/out.zarr", 1, "cannot write"),
        ("in.zarr -o out.png", 2, "must end in .zarr"),
        ("in.zarr --preview out.png", 2, "fits in memory"),
        ("in.zarr --memory-limit lots", 2, "such as 4GB"),
        ("in.png --memory-limit 1GB", 2, "need a Zarr image"),
    ],
)
def test_invalid_input_is_rejected(cli, tmp_path, arguments, status, message):
    group = zarr.create_group("group.zarr")
    group.create_array("a", data=np.ones((2, 2, 2, 2)))
    group.create_array("b", data=np.ones((2, 2)))
    os.mkdir("papers.zarr")
    (tmp_path / "papers.zarr/thesis.txt").touch()
    result = cli("label", *arguments.split())
    assert result.status == status
    assert message in result.err


def test_statistics_by_value_have_the_value(label):
    ids = np.uint8([[9, 9, 9, 9], [5, 9, 7, 7]])
    zarr.create_array("ids.zarr", data=ids, chunks=(1, 3))
    for min_area, values in (0, [9, 5, 7]), (2, [9, 7]):
        label("ids.zarr", "--by-value", "--min-area", min_area, "--stats", "s.csv")
        assert pl.read_csv("s.csv")["value"].to_list() == values


@pytest.mark.parametrize("how", [("--threshold", 0), ("--by-value",)])
def test_a_channel_is_labeled_filtered_and_measured(label, cli, how):
    data = np.stack([GREY[::-1], (GREY > 150).astype(np.uint8) * 3])
    axes = [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    scale = [{"type": "scale", "scale": [1, 2, 0.5, 0.5]}]
    level = {"path": "0", "coordinateTransformations": scale}
    attributes = {"ome": {"multiscales": [{"axes": axes, "datasets": [level]}]}}
    group = zarr.create_group("ome.zarr", attributes=attributes)
    group.create_array("0", data=data, chunks=(1, 8, 8, 8))
    np.save("same.npy", data)
    options = *how, "--channel", 1, "--intensity-channel", 0
    options += "--min-area", 3, "--clear-border"
    result = label("ome.zarr", *options, "-o", "out.zarr", "--stats", "chunked.csv")
    assert result.status == 0, result.err
    in_memory = "-o", "out.npy", "--stats", "whole.csv", "--spacing", "2,.5,.5um"
    cli("label", "same.npy", *options, *in_memory)
    written = zarr.open_array("out.zarr")
    assert written[:].any()
    assert_array_equal(written[:], np.load("out.npy")[None])
    assert (written.attrs["spacing"], written.attrs["unit"]) == ([2, 0.5, 0.5], "um")
    assert_frame_equal(pl.read_csv("chunked.csv"), pl.read_csv("whole.csv"))


def test_named_axes_are_measured_by_name_and_stored_in_order(label):
    ids = np.zeros((6, 5, 4), np.uint8)
    ids[3:5, 2, 1] = 70
    zarr.create_array("xyz.zarr", data=ids, chunks=(2, 3, 4), dimension_names=[*"xyz"])
    options = "xyz.zarr", "--by-value", "--stats", "s.csv"
    assert label(*options, "-o", "o.zarr", "--spacing", "5,2,1").status == 0
    assert pl.read_csv("s.csv").select("^centroid_.$").row(0) == (1, 2, 3.5)
    output = zarr.open_array("o.zarr")
    assert_array_equal(output[:], ids > 0)
    assert output.attrs["spacing"] == [1, 2, 5]
    assert label(*options, "--properties", "area").status == 0
    assert pl.read_csv("s.csv").select("area", "value").rows() == [(2, 70)]
