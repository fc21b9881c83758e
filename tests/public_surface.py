"""The package's public names, each with its parameters, and the commands' flags."""

import inspect
from importlib import import_module

import typer

MODULES = ["", ".datasets", ".diagnostics", ".guides", ".metrics", ".plots", ".priors"]


def is_ours(value):
    return getattr(value, "__module__", "").startswith("pyro_corrbm")


def parameters(value):
    """Each as "name kind default"."""
    if not callable(value) or not is_ours(value):
        return []
    return [
        f"{p.name} {p.kind.name} {'required' if p.default is p.empty else repr(p.default)}"
        for p in inspect.signature(value).parameters.values()
    ]


def members(cls):
    ours = [base for base in cls.__mro__ if is_ours(base)]
    names = {name for base in ours for name in [*vars(base), *vars(base).get("__annotations__", [])]}
    return [name for name in names if not name.startswith("_") and not name.endswith("_request")]


def public_surface():
    surface = {}
    for path in MODULES:
        module = import_module(f"pyro_corrbm{path}")
        defined = [name for name, value in vars(module).items() if is_ours(value) and name[0] != "_"]
        own = [name for name in defined if getattr(module, name).__module__ == module.__name__]
        for name in getattr(module, "__all__", own):
            value = getattr(module, name)
            surface[f"{path}.{name}"] = parameters(value)
            for member in members(value) if inspect.isclass(value) else []:
                surface[f"{path}.{name}.{member}"] = parameters(getattr(value, member, None))
    surface[".Posterior"] = []  # only classifiers make one
    for name, command in typer.main.get_command(import_module("pyro_corrbm._cli").app).commands.items():
        surface |= {f"corrbm {name} {flag}": [] for option in command.params for flag in option.opts}
    return surface
