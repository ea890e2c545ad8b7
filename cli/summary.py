"""The last lines on the terminal: what came out, and what to type next."""

import shlex
from typing import Any


def closing_lines(command: str, arguments: dict[str, Any], result: dict[str, Any]) -> list[str]:
    """None for a command whose result is short and leads nowhere in particular."""
    from ..core.tasks import METRICS

    made = result.get("ref2", result)

    def following(name: str, *options: str, **fixed: str) -> str:
        values = (
            {"model": made.get("model") or arguments["model"]} | {key: arguments.get(key) for key in options} | fixed
        )
        texts = {key: ",".join(value) if isinstance(value, list) else value for key, value in values.items() if value}
        words = (word for key, text in texts.items() for word in (f"--{key.replace('_', '-')}", text))
        return shlex.join(["evo-export", name, *words])

    lines = []
    if command in ("run", "search", "train", "quant", "prune"):
        metric = METRICS[made["metric"]]
        split, key = ("test", metric.key) if metric.key in made else ("validation", f"validation_{metric.key}")
        figure = f"{metric.text(made[key])} {split} {metric.title}"
        lines.append(f"{made['model']}: {figure} at {made['mults']:,} multiplications.")
    if command in ("run", "bitstream"):
        built = result if command == "bitstream" else result["bitstream"]
        rate = f"{built['images_per_s']:,.0f} images a second at {built['clock_mhz']:g} MHz"
        lines.append(f"{built['bitstream'] or built['project']}: {rate} in simulation, equal to the golden model.")
        importing = ("data", "mean", "std", "label_column", "ignore_column") if command == "bitstream" else ()
        steps = [
            f"With a board: {shlex.join(['make', '-C', built['project'], 'program'])}",
            f"Next: {following('infer', 'board', 'rate', 'mac', *importing, port='sim')}",
        ]
    else:
        steps = [f"Next: {following('bitstream', 'board', 'rate')}"] if lines else []
    return lines + ([f"Report: {result['report']}"] if "report" in result else []) + steps
