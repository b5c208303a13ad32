"""The sparse posterior, built for this CPU. Its types are in the stub."""

import sys

from lmcts_native import _isa

sys.modules[__name__] = _isa.load("online").sparse
