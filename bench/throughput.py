"""A model's sustained rate on a board: simulated cycles at the clock that nextpnr's timing meets."""

import argparse
import tempfile
import time

from evo_export import flow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", required=True)
    parser.add_argument("--board", default="ulx3s-85f")
    parser.add_argument("--rate", default="max")
    parser.add_argument("--out", help="keep the project here")
    arguments = parser.parse_args()
    info = flow.info(arguments.model, board=arguments.board, rate=arguments.rate)
    print(f"{flow.evaluate(arguments.model, arguments.data)['accuracy']:.2%} at {info['mults']:,} multiplications")
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        built = flow.bitstream(arguments.model, arguments.out or scratch, board=arguments.board, rate=arguments.rate)
    print(built, f"planned: {info['plan']}", f"built in {time.monotonic() - started:.0f} s", sep="\n")
    busy = info["mults"] / (built["multipliers"] * built["cycles_per_image"])
    print(f"{info['mults'] * built['images_per_s'] / 1e9:.3f} GMAC/s; {busy:.0%} of multiplier cycles do needed work")


if __name__ == "__main__":
    main()
