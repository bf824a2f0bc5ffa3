"""What the service takes from environment variables: where things are, and every secret."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

import jwt

from kernelbot.model.errors import BadSettings

_GITHUB_API = "https://api.github.com"
_REQUIRED = {
    "APP_ID": "the App ID on the App's settings page",
    "PRIVATE_KEY_FILE": "the path of the .pem file from the App's settings page",
    "WEBHOOK_SECRET": "the webhook secret on the App's settings page. Without webhooks, run `kernelbot poll`",
    "CLIENT_ID": "the Client ID on the App's settings page, or unset KERNELBOT_CLIENT_SECRET",
    "CLIENT_SECRET": "a client secret from the App's settings page, or unset KERNELBOT_CLIENT_ID",
}


@dataclass(frozen=True)
class Environment:
    app_id: str
    private_key: str = field(repr=False)
    webhook_secret: str = field(repr=False)
    database_url: str = field(repr=False)
    api_url: str
    public_url: str | None  # Where people reach the pages.
    client_id: str | None
    client_secret: str = field(repr=False)

    @property
    def server_url(self) -> str:
        """GitHub's web address. Its API is on the host `api.`, or for Enterprise Server under `/api/v3`."""
        if self.api_url.endswith("/api/v3"):
            return self.api_url.removesuffix("/api/v3")
        return re.sub(r"^(https?://)api\.", r"\1", self.api_url)


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "kernelbot"


def read_environment(environ: Mapping[str, str], *, webhooks: bool) -> Environment:
    def value(name: str, required: bool = False) -> str:
        text = environ.get(f"KERNELBOT_{name}", "").strip()
        if required and not text:
            raise BadSettings(f"KERNELBOT_{name} is not set. Set it to {_REQUIRED[name]}.")
        return text

    signs_in = bool(value("CLIENT_ID") or value("CLIENT_SECRET"))
    return Environment(
        app_id=value("APP_ID", required=True),
        private_key=_private_key(Path(value("PRIVATE_KEY_FILE", required=True)).expanduser()),
        webhook_secret=value("WEBHOOK_SECRET", required=webhooks),
        database_url=value("DATABASE_URL") or f"sqlite:///{state_folder() / 'service.db'}",
        api_url=_url("API_URL", value("API_URL") or _GITHUB_API),
        public_url=_url("PUBLIC_URL", value("PUBLIC_URL")) if value("PUBLIC_URL") else None,
        client_id=value("CLIENT_ID", required=signs_in) or None,
        client_secret=value("CLIENT_SECRET", required=signs_in),
    )


def _private_key(path: Path) -> str:
    name = "KERNELBOT_PRIVATE_KEY_FILE"
    if "PRIVATE KEY" in str(path):
        raise BadSettings(f"{name} holds a key. Save the key in a file, and set the variable to its path.")
    try:
        key = path.read_text(encoding="utf-8-sig")
        jwt.encode({}, key, "RS256")
    except OSError as error:
        raise BadSettings(f"{name}: {path} cannot be read: {error.strerror}. Check the path.") from error
    except (jwt.PyJWTError, ValueError, TypeError, AttributeError) as error:
        raise BadSettings(f"{name}: {path} is not an RSA private key. Use the .pem file that GitHub gave.") from error
    return key


def _url(name: str, text: str) -> str:
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise BadSettings(f"KERNELBOT_{name} cannot be `{text}`. Give a whole address, starting with https://.")
    return text.rstrip("/")
