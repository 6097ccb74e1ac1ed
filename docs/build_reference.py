"""Write reference.md from the docstrings."""

import inspect
import re
from pathlib import Path

import fastpr

METHODS = (
    "from_templates fit partial_fit kneighbors kneighbors_graph radius_neighbors "
    "radius_neighbors_graph transform decision_function predict predict_proba get_support"
)


def markdown(docstring):
    """numpydoc's sections become bold, and their entries a list."""
    lines, listing = [], False
    for line in re.sub(r"(\w+)\n-{4,}", r"**\1**\n", inspect.cleandoc(docstring)).splitlines():
        if re.fullmatch(r"\*\*\w+\*\*", line):
            listing = True
        elif listing and line.startswith(" "):
            line = f"  {line.strip()}"
        elif listing and line:
            name, _, kind = line.partition(" : ")
            line = f"- `{name}`" + (f" ({kind}):" if kind else ":")
        lines.append(line.replace("``", "`"))
    return re.sub(r":(\n(?!  )|$)", r"\1", "\n".join(lines))


def entry(title, name, function, docstring):
    signature = inspect.signature(function)
    bare = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    return f"{title}\n\n`{name}{inspect.Signature(bare)}`\n\n{markdown(docstring)}\n"


def reference():
    public = {name: getattr(fastpr, name) for name in fastpr.__all__}
    public["datasets.make_hypercubes"] = fastpr.datasets.make_hypercubes
    for module in ("plot", "dask"):
        names = getattr(fastpr, module).__all__
        public |= {f"{module}.{name}": getattr(getattr(fastpr, module), name) for name in names}
    parts = ["# API reference\n\nBuilt from the docstrings by `make docs`.\n"]
    for name, member in public.items():
        parts.append(entry(f"## {name}", f"fastpr.{name}", member, member.__doc__))
        for method in METHODS.split():
            if function := getattr(member, method, None):
                parts.append(entry(f"### {name}.{method}", method, function, function.__doc__))
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference())
