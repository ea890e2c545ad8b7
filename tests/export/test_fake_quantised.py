import numpy as np
import onnx
import pytest
from evo_export import flow
from evo_export.core import BadInput, CheckFailed, golden
from evo_export.core.mac import parse_macs
from evo_export.core.vectors import synthetic_images
from evo_export.export import agreement, to_fake_quantised
from evo_export.quant import Quantisation, Widths, quantised_model
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import digits_network, seeds, wild_network, with_changed_weight
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.util.cleanup import cleanup_model


def exact(network):
    return network.with_macs(parse_macs("exact", network.graph))


@settings(max_examples=20)
@given(seeds, st.sampled_from(["qdq", "qonnx"]))
def test_random_networks_agree_in_onnxruntime(seed, kind):
    network = exact(wild_network(seed))
    images = synthetic_images(network.graph.input_shape, 12)
    assert agreement(to_fake_quantised(network, {}, kind), network, images).agreement > 0.8


def test_qdq_states_its_agreement(trained, digits, tmp_path):
    result = flow.onnx(quantised_model(trained, digits, 0), tmp_path / "m.onnx", format="qdq", data=digits)
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert result["agreement"] > 0.99 and result["images"] == len(digits.test.targets)


@pytest.mark.parametrize("bits", ["C8F4", "C4F1A4"])
def test_qonnx_cleans_up_and_runs_in_its_own_tools(trained, digits, tmp_path, bits):
    model = quantised_model(trained, digits, 0, Quantisation(Widths.parse(bits)))
    flow.onnx(model, tmp_path / "m.onnx", format="qonnx")
    cleaned, images = cleanup_model(ModelWrapper(str(tmp_path / "m.onnx"))), digits.test.inputs[:8]
    inputs = images.transpose(0, 3, 1, 2).astype(np.float32)[:, None]
    found = np.concatenate([execute_onnx(cleaned, {"global_in": x})["global_out"] for x in inputs])
    assert np.corrcoef(found.ravel(), golden.run(model.network, images).ravel())[0, 1] > 0.99


def test_another_networks_file_fails_and_the_ilm_is_refused():
    network, images = digits_network(), synthetic_images(digits_network().graph.input_shape, 12)
    other = with_changed_weight(with_changed_weight(network, "scores"), "conv1")
    with pytest.raises(CheckFailed, match="far from"):
        agreement(to_fake_quantised(other, {}, "qdq"), network, images)
    with pytest.raises(BadInput, match="--mac exact"):
        to_fake_quantised(network.with_macs(parse_macs("ilm:1", network.graph)), {}, "qdq")
