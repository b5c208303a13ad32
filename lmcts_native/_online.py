"""The extension module behind the dense agents, built for this CPU. Its types are in the stub."""

from lmcts_native import _isa

_built = _isa.load("online")
ActionModel, ArmModel, Options = _built.ActionModel, _built.ArmModel, _built.Options
