"""Brings the contents of an earlier release's model file to today's format."""

from .stored import Plain

FORMAT_VERSION = 3


def upgraded(content: Plain) -> Plain:
    # Format 1 is a part of format 2, whose further keys may all be absent.
    return content if content["version"] == FORMAT_VERSION else _from_format_2(content)


def _from_format_2(content: Plain) -> Plain:
    """Every such model is a classifier of pixels, or of numbers in 8 bits."""
    origin = dict(content["origin"])
    metric = "accuracy" if origin.pop("labelled", True) else "agreement"
    origin |= {"metric": metric, "validation": {metric: origin.pop("validation_accuracy")}, "split_version": 1}
    encoding: Plain = {"kind": "pixels"}
    if input_map := content.get("input_map"):
        encoding = {"kind": "numbers", "saturates": not origin.get("preprocessing"), **input_map}
    if columns := content.get("columns"):
        encoding["columns"] = columns | {"labels": [columns["label"]] if columns["label"] >= 0 else []}
    return content | {
        "tables": content.get("tables", {}),
        "bins": content.get("bins", {}),
        "encoding": encoding,
        "outputs": [{"kind": "classify", "classes": content["classes"]}],
        "score_step": 1.0,  # it was not stored, and no class depends on it
        "origin": origin,
    }
