"""Reference labelers, and seeded random images to compare on."""

import itertools

import numpy as np
from scipy import ndimage, sparse

# Dimensions, and how many coordinates a step to a neighbour may change.
GEOMETRY = {4: (2, 1), 8: (2, 2), 6: (3, 1), 18: (3, 2), 26: (3, 3)}


def scipy_label(image, connectivity):
    structure = ndimage.generate_binary_structure(*GEOMETRY[connectivity])
    return ndimage.label(np.asarray(image) != 0, structure)


def graph_label(image, connectivity, wrap=False, background=0):
    """Label components of equal values, using an explicit graph of the pixels."""
    dimensions, max_hops = GEOMETRY[connectivity]
    coordinates = np.indices(image.shape).reshape(dimensions, -1)
    lengths = np.array(image.shape)[:, None]
    wraps = np.broadcast_to(wrap, dimensions)[:, None]
    values, edges = image.ravel(), []
    for step in itertools.product((-1, 0, 1), repeat=dimensions):
        if np.count_nonzero(step) <= max_hops:
            neighbours = coordinates + np.array(step)[:, None]
            is_in_bounds = (wraps | ((neighbours >= 0) & (neighbours < lengths))).all(
                axis=0
            )
            targets = np.ravel_multi_index(neighbours % lengths, image.shape)
            is_connected = is_in_bounds & (values == values[targets])
            edges.append([np.flatnonzero(is_connected), targets[is_connected]])
    edge_starts, edge_ends = np.concatenate(edges, axis=1)
    graph = sparse.coo_array(
        (np.ones(len(edge_starts)), (edge_starts, edge_ends)), (image.size,) * 2
    )
    groups = sparse.csgraph.connected_components(graph, directed=False)[1]
    numbers = {}
    labels = [
        0 if value == background else numbers.setdefault(group, len(numbers) + 1)
        for value, group in zip(values, groups, strict=True)
    ]
    return np.reshape(labels, image.shape), len(numbers)


def random_images(dimensions, count, values=1, seed=0):
    """Yield noise of varied density and block size, with widths near word boundaries."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        width = rng.choice([1, 2, 3, 7, 16, 17, 63, 64, 65, 127, 128, 129, 200])
        shape = (*rng.integers(1, 14 if dimensions == 2 else 7, dimensions - 1), width)
        image = (rng.random(shape) < rng.random()) * rng.integers(1, values + 1, shape)
        for axis in range(dimensions):
            image = image.repeat(rng.choice([1, 1, 2, 5]), axis)
        yield image[tuple(map(slice, shape))].astype(np.uint8)


def assert_same_labels(actual, expected):
    assert actual[1] == expected[1]
    np.testing.assert_array_equal(actual[0], expected[0])
