import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from stanchion.core.errors import InputError, LimitError
from stanchion.core.files import read_text


def test_a_pipe_is_read_and_held_to_the_limit(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as writer:
        writer.submit(pipe.write_bytes, b"a\r\nb")
        assert read_text(pipe) == "a\nb"
        writer.submit(pipe.write_bytes, b"a" * 100)
        with pytest.raises(LimitError):
            read_text(pipe, most_bytes=10)


@pytest.mark.parametrize("path", [None, 3, "a\0b", ".", "nowhere"])
def test_what_is_not_a_file_is_named(path):
    with pytest.raises(InputError, match=r"path is needed|Cannot read"):
        read_text(path)


WRITE = """
import os, resource, signal, sys
from stanchion.core.files import replacing
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
with replacing(sys.argv[1]) as scratch:
    scratch.write_text("new" * int(sys.argv[2]))
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize(("size", "status"), [(1, -signal.SIGKILL), (1000, 1)], ids=["killed", "full"])
def test_a_failed_write_leaves_the_earlier_file(size, status, tmp_path):
    (path := tmp_path / "fit").write_text("old")
    result = subprocess.run([sys.executable, "-B", "-c", WRITE, path, str(size)], capture_output=True, text=True)
    assert (result.returncode, path.read_text()) == (status, "old")
    assert ("Any earlier file there is unchanged" in result.stderr) == (status == 1)
