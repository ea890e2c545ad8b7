"""Generated text comes from the `templates` folder of the package that needs it."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape


def render(package: str | None, template: str, **values: Any) -> str:
    """A value that the template needs and does not get is an error."""
    environment = Environment(
        loader=PackageLoader(str(package)),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(values)
