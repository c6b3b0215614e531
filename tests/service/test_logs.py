import json
import subprocess
import sys

SCRIPT = """
import logging, threading, warnings
from service.runtime.logs import start_logging
start_logging("test")
def fail():
    raise KeyError("Doe^Jane")
thread = threading.Thread(target=fail)
thread.start()
thread.join()
warnings.warn("Invalid name Doe^Jane")
logging.getLogger("pydicom").error("Doe^Jane")
logging.getLogger("some.library").error("Doe^Jane")
try:
    fail()
except KeyError:
    logging.getLogger("uvicorn.error").exception("GET /patients/Doe^Jane")
"""


def test_what_libraries_say_reaches_the_log_as_a_type_and_a_place_only():
    log = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True).stderr
    assert "Doe" not in log
    assert [(line["cause"], line["where"].split()[-1]) for line in map(json.loads, log.splitlines())] == [
        ("KeyError", "<string>:6"),
        ("UserWarning", "<string>:10"),
        ("KeyError", "<string>:6"),
    ]
