"""`python -m seam_npu` is the seam command, for an environment whose scripts are not on PATH."""

import os
import subprocess
import sys

from ._command import environment, program

if sys.platform == "win32":
    sys.exit(subprocess.call([program(), *sys.argv[1:]], env=environment()))
os.execve(program(), ["seam", *sys.argv[1:]], environment())
