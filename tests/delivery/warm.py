"""Importing this loads the daemon's code and kernels, so that processes forked afterwards start at once."""

from argparse import Namespace
from importlib import import_module

import_module("streamkm.cli.run")
import_module("streamkm.cli.compile").main(Namespace())
