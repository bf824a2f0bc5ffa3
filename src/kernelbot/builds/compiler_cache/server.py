"""An address for a server of sccache that serves one build alone. The default one is shared by the whole machine."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def private_address() -> Iterator[dict[str, str]]:
    """As variables. Releases before 0.9 know only the port."""
    path = Path(f"/tmp/kernelbot-{secrets.token_hex(8)}.socket")  # Its length is limited, and TMPDIR's is not.
    try:
        yield {"SCCACHE_SERVER_UDS": str(path), "SCCACHE_SERVER_PORT": str(_free_port())}
    finally:
        with suppress(OSError):
            path.unlink()


def _free_port() -> int:
    with suppress(OSError), socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])
    return 0
