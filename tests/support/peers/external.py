"""PostgreSQL and Redis as a hospital would run them: apart from the service, over TCP, with passwords."""

import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from service.runtime.embedded import programs
from service.runtime.processes import Child, free_port, is_listening, stop
from store.home import Home
from tests.support.sites import until


@contextmanager
def running(command, stop_signal=signal.SIGTERM, **options):
    child = Child(str(command[0]), [str(word) for word in command], stop_signal, options=options)
    child.start()
    try:
        yield child.process
    finally:
        stop([child])


@contextmanager
def servers(password, postgres_options, redis_options, log):
    """Yields their ports, on loopback. The user and the database are `deltaomics`."""
    account = {"user": "nobody"} if os.geteuid() == 0 else {}
    with TemporaryDirectory(dir="/tmp") as name, ExitStack() as stack:
        folder, ports = Path(name), (free_port(), free_port())
        tools, options = programs(Home(folder)), {"stdout": log, "stderr": log, "cwd": "/", **account}
        (folder / "password").write_text(password)
        if account:
            subprocess.run(["chown", "-R", "nobody", folder], check=True)
        login = ["-U", "deltaomics", "-A", "scram-sha-256", "--pwfile", folder / "password"]
        subprocess.run(
            [tools / "initdb", "-D", folder / "data", "-E", "UTF8", "--no-sync", *login], check=True, **options
        )
        postgres = [tools / "postgres", "-D", folder / "data"]
        single = [postgres[0], "--single", *postgres[1:], "postgres"]
        subprocess.run(single, input=b"CREATE DATABASE deltaomics\n", check=True, **options)
        address = ["-h", "127.0.0.1", "-p", ports[0], "-k", folder]
        stack.enter_context(running([*postgres, *postgres_options, *address], signal.SIGINT, **options))
        redis = [tools / "redis-server", *redis_options, "--bind", "127.0.0.1", "--port", ports[1]]
        stack.enter_context(running(redis, **options))
        ready = [tools / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(ports[0])]
        until(lambda: subprocess.run(ready).returncode == 0 and is_listening(ports[1]))
        yield ports
