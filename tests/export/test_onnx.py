import numpy as np
import onnx
import pytest
from evo_export.core import Mismatch
from evo_export.core.vectors import stored_vectors, synthetic_images
from evo_export.export import check_onnx, to_onnx
from hypothesis import given, settings
from networks import extreme_network, mixed_graph, random_network, seeds, wild_network


@settings(max_examples=60)
@given(seeds)
def test_onnxruntime_gives_the_golden_scores(tmp_path, seed):
    network = wild_network(seed)
    onnx.save(to_onnx(network), tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert check_onnx(tmp_path / "m.onnx", network, synthetic_images(network.graph.input_shape, 33)).mismatches == 0


@pytest.mark.parametrize("weight", [127, -128])
def test_the_largest_products_do_not_saturate(tmp_path, weight):
    network = extreme_network(weight)
    onnx.save(to_onnx(network), tmp_path / "m.onnx")
    assert check_onnx(tmp_path / "m.onnx", network, stored_vectors(network)).mismatches == 0


@pytest.mark.parametrize("layer", ["conv1", "conv3", "dense4", "scores"])
def test_one_corrupt_weight_fails_the_check_in_its_layer(tmp_path, layer):
    network = random_network(mixed_graph())
    model = to_onnx(network)
    tensor = next(each for each in model.graph.initializer if each.name == f"{layer}/weights")
    weights = onnx.numpy_helper.to_array(tensor).copy()
    weights.flat[np.argmax(weights)] = 0
    tensor.raw_data = weights.tobytes()
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(Mismatch, match=rf"Image \d+ first differs in layer {layer}: row"):
        check_onnx(tmp_path / "m.onnx", network, stored_vectors(network))
