"""The options that several commands share."""

from typing import Annotated

from typer import Option

Model = Annotated[str, Option("--model", metavar="FILE", help="A .pt model from search, train or quant.")]
_DATA = "digits, mnist, fashion-mnist, cifar10, an .npz file, or an IDX or CIFAR folder."
Data = Annotated[str, Option("--data", metavar="DATA", help=_DATA)]
CheckData = Annotated[str | None, Option("--data", metavar="DATA", help=f"Check on its test images too: {_DATA}")]
Images = Annotated[int | None, Option(metavar="N", help="How many images to check on.")]
OutFile = Annotated[str | None, Option(metavar="FILE", help="By default a new name in the current folder.")]
OutFolder = Annotated[str | None, Option(metavar="FOLDER", help="By default a new name in the current folder.")]
RunFolder = Annotated[str | None, Option(metavar="FOLDER", help="By default runs/DATA.")]
Board = Annotated[str, Option(metavar="NAME", help="ulx3s-85f, icebreaker or arty-a7-100.")]
Rate = Annotated[
    str | None, Option(metavar="N|max", help="Images a second. By default 10000, or what a third of the chip gives.")
]
Mac = Annotated[str | None, Option(metavar="exact|ilm:K", help="The multiplier; by layer as conv1=exact,conv2=ilm:2.")]
Net = Annotated[str, Option(metavar="NAME", help="The template: lenet, five-layer, six-layer or vgg11.")]
Budget = Annotated[str, Option(metavar="TIME", help="The most wall time for the search, such as 90s, 20m or 2h.")]
Evaluations = Annotated[int | None, Option(metavar="N", help="Try N candidates, repeatably, in place of --budget.")]
MaxMults = Annotated[int | None, Option(metavar="N", help="The most multiplications for one image, in all layers.")]
Seed = Annotated[int, Option(metavar="N", help="Seeds every random choice.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
