"""The options that several commands share."""

from typing import Annotated

from typer import Option

Model = Annotated[
    str, Option("--model", metavar="FILE", help="An evo-export .pt model, or a float .onnx one with --data.")
]
_DATA = "digits, mnist, fashion-mnist, cifar10, leaf; a CSV or .npz file; or a folder of images, IDX or CIFAR files."
Data = Annotated[str, Option("--data", metavar="DATA", help=_DATA)]
CheckData = Annotated[str | None, Option("--data", metavar="DATA", help=f"Check on its test images too: {_DATA}")]
CalibrationData = Annotated[str | None, Option("--data", metavar="DATA", help=f"To quantise an .onnx model: {_DATA}")]
Bits = Annotated[
    str | None, Option(metavar="CxFy", help="Weight bits in convolution and dense layers. By default C8F4.")
]
FineTune = Annotated[float, Option(metavar="EPOCHS", help="Then train the integers, if that validates better.")]
Images = Annotated[int | None, Option(metavar="N", help="How many images to check on.")]
OutFile = Annotated[str | None, Option(metavar="FILE", help="By default a new name in the current folder.")]
OutFolder = Annotated[str | None, Option(metavar="FOLDER", help="By default a new name in the current folder.")]
RunFolder = Annotated[
    str | None, Option(metavar="FOLDER", help="By default in runs/, named after the data or the model.")
]
Board = Annotated[str, Option(metavar="NAME", help="ulx3s-85f, icebreaker or arty-a7-100.")]
Rate = Annotated[
    str | None, Option(metavar="N|max", help="Images a second. By default 10000, or what a third of the chip gives.")
]
Mac = Annotated[str | None, Option(metavar="exact|ilm:K", help="The multiplier; by layer as conv1=exact,conv2=ilm:2.")]
Net = Annotated[
    str | None,
    Option(metavar="NAME", help="lenet (the default), five-layer, six-layer, vgg11, or leaf-mlp (for tables)."),
]
SearchedNet = Annotated[
    str | None,
    Option(metavar="NAME", help="Keep to a template's layers: lenet, five-layer, six-layer, vgg11 or leaf-mlp."),
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Search on this Dask cluster, not on this machine.")]
Evaluations = Annotated[int | None, Option(metavar="N", help="Try N candidates, repeatably, in place of --budget.")]
MaxMults = Annotated[int | None, Option(metavar="N", help="The most multiplications for one image, in all layers.")]
Seed = Annotated[int, Option(metavar="N", help="Seeds every random choice.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]

TABLE = {
    "task": Annotated[str | None, Option(metavar="NAME", help="classify, regress or anomaly, where that is open.")],
    "normal": Annotated[str | None, Option(metavar="CLASS", help="An anomaly detector's normal class.")],
    "label_column": Annotated[
        str | None, Option(metavar="COLUMN", help="A CSV's class column: its name, or number from 1.")
    ],
    "ignore_column": Annotated[
        list[str] | None, Option(metavar="COLUMN", help="A CSV column that is no feature; repeatable.")
    ],
}
READING = TABLE | {
    "mean": Annotated[str | None, Option(metavar="M[,M,M]", help="An .onnx model's input is (x/255 - mean) / std.")],
    "std": Annotated[str | None, Option(metavar="S[,S,S]", help="Without both, the usual ones are tried.")],
}
