import numpy as np
import onnx
import pytest
from evo_export import flow
from evo_export.core import LogMel, Mismatch, load_model
from evo_export.core.system.onnx_runtime import open_session
from evo_export.export import check_onnx, to_onnx
from evo_export.export.ends import read_metadata
from hypothesis import given, settings
from networks import as_model, seeds
from sounds import front_ends, hard_sound, sound_network

NETWORK = sound_network(LogMel(sample_rate=8000, frame_length=64, frame_step=32, bands=5), 4)


@settings(max_examples=10)
@given(front_ends(), seeds)
def test_the_file_works_out_the_golden_features(front_end, seed):
    network = sound_network(front_end, 5)
    samples = hard_sound(front_end, 6 * network.encoding.window, seed).reshape(6, -1)
    model = to_onnx(network)
    onnx.checker.check_model(model, full_check=True)
    codes = next(node.input[0] for node in model.graph.node if node.op_type == "ConvInteger")
    model.graph.output.append(onnx.ValueInfoProto(name=codes))
    (found,) = open_session(model.SerializeToString()).run([codes], {"input": samples})
    assert (found.transpose(0, 2, 3, 1) == network.encode(samples)).all()


def test_a_stored_model_is_checked_from_its_samples(tmp_path):
    (tmp_path / "m.pt").write_bytes(as_model(NETWORK).to_bytes())
    assert load_model(tmp_path / "m.pt").network.encoding == NETWORK.encoding
    assert flow.onnx(tmp_path / "m.pt", tmp_path / "m.onnx")["mismatches"] == 0
    assert read_metadata(onnx.load(tmp_path / "m.onnx"))["input"]["layout"] == "N x samples"
    other = sound_network(LogMel(sample_rate=16_000, frame_length=64, frame_step=32, bands=5), 4)
    with pytest.raises(Mismatch):
        check_onnx(tmp_path / "m.onnx", other, np.random.default_rng(0).integers(-900, 900, (4, 160), np.int16))


@pytest.mark.parametrize("kind", ["qdq", "qonnx"])
def test_the_formats_for_other_tools_start_at_the_features_and_say_so(kind, tmp_path):
    assert flow.onnx(as_model(NETWORK), tmp_path / "m.onnx", format=kind)["agreement"] > 0.9
    assert "front end gives" in read_metadata(onnx.load(tmp_path / "m.onnx"))["input"]["takes"]


@pytest.mark.slow
def test_the_hls4ml_project_starts_at_the_features_and_says_so(tmp_path):
    assert flow.hls(as_model(NETWORK), tmp_path / "hls", images=8)["mismatches"] == 0
    assert "starts at the log-mel features" in (tmp_path / "hls" / "README.md").read_text()
