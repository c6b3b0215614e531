import socket
import subprocess
import sys

from service.runtime.processes import free_port, is_listening

SIGNALLED_IN_A_WAIT = """
import signal
from service.runtime.processes import stop_event
stopping = stop_event()
with stopping._cond:
    signal.raise_signal(signal.SIGTERM)
stopping.wait()
"""


def test_a_free_port_is_given_out_once_and_a_server_can_take_it():
    ports = [free_port() for _ in range(20)]
    for _ in range(2000):
        with socket.create_server(("127.0.0.1", 0)) as other:
            assert other.getsockname()[1] not in ports
    assert not is_listening(ports[0])
    with socket.create_server(("127.0.0.1", ports[0])):
        assert is_listening(ports[0])


def test_a_stop_is_heeded_when_it_comes_while_the_events_lock_is_held():
    subprocess.run([sys.executable, "-c", SIGNALLED_IN_A_WAIT], check=True, timeout=60)
