import json
import socket
import subprocess
import sys

import pytest

from . import on_devices


def run_processes(*argument_lists):
    processes = [
        subprocess.Popen(
            [sys.executable, on_devices.__file__, *map(str, a)], stdout=subprocess.PIPE
        )
        for a in argument_lists
    ]
    try:
        return [json.loads(p.communicate(timeout=300)[0].splitlines()[-1]) for p in processes]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def expected():
    return on_devices.compute_pvalues(None)


def test_sharded_inputs_under_a_mesh_context_give_the_same_pvalues(expected):
    assert run_processes([3]) == [[3, expected[:-2]]]


def test_two_processes_give_the_same_pvalues(expected):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    assert run_processes([2, port, 0], [2, port, 1]) == [[4, expected]] * 2
