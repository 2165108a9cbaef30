#!/usr/bin/env python3
"""Install CmdStan, make and a C++ compiler in the user's cache, unless a working CmdStan is already there."""

import sys

from _environment import run_in_environment

sys.exit(run_in_environment(["-m", "stanchion", "install-cmdstan", *sys.argv[1:]]))
