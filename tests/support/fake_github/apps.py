"""A GitHub App: its key, its installations and their tokens, and the webhooks that it is sent."""

import hmac
import json
import time
import uuid
from dataclasses import dataclass, field
from functools import cache

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from flask import Blueprint, request

from tests.support import ROOT
from tests.support.fake_github.routing import found, hub, paged, refuse, timestamp

api = Blueprint("apps", __name__)

MANIFEST = ROOT / "examples/service/app-manifest.json"
_UNSUBSCRIBED_EVENTS = ("ping", "installation", "installation_repositories")  # Every App gets these.


@cache
def private_key(name="app"):
    """As GitHub gives it. Each name has its own."""
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


@cache
def _public_key():
    return serialization.load_pem_private_key(private_key().encode(), None).public_key()


@dataclass
class Installation:
    id: int
    permissions: dict
    repositories: list = field(default_factory=list)
    suspended: bool = False

    def json(self):
        return {"id": self.id, "suspended_at": timestamp(time.time()) if self.suspended else None}


class App:
    """Registered from the manifest that users get, so it has those permissions and events, and no others."""

    id = 4242
    slug = "kernelbot"
    login = f"{slug}[bot]"
    webhook_secret = "a secret that GitHub and the service share"

    def __init__(self, hub):
        self.hub = hub
        self.installations = {}  # By the owner of the repositories.

    def install(self, repository):
        owner = repository.full_name.partition("/")[0]
        if owner not in self.installations:
            asked = json.loads(MANIFEST.read_text())["default_permissions"]
            permissions = {name.replace("_", "-"): level for name, level in asked.items()}
            self.installations[owner] = Installation(next(self.hub.ids), permissions)
        self.installations[owner].repositories.append(repository)
        return self.installations[owner]

    def delivery(self, event, payload, delivery_id=None):
        """The body and headers of a webhook. `payload` may be bytes."""
        assert event in (*_UNSUBSCRIBED_EVENTS, *json.loads(MANIFEST.read_text())["default_events"])
        if isinstance(payload, dict):
            owner = payload.get("repository", {}).get("owner", {}).get("login")
            installation = {"installation": {"id": self.installations[owner].id}} if owner in self.installations else {}
            payload = json.dumps(installation | payload).encode()
        return payload, {
            "Content-Type": "application/json",
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": delivery_id or str(uuid.uuid4()),
            "X-Hub-Signature-256": "sha256=" + hmac.new(self.webhook_secret.encode(), payload, "sha256").hexdigest(),
        }


@api.get("/app")
def get_app():
    _verify_jwt()
    return {"id": App.id, "slug": App.slug}


@api.get("/app/installations")
def list_installations():
    _verify_jwt()
    return paged([installation.json() for installation in hub().bot.installations.values()])


@api.post("/app/installations/<int:number>/access_tokens")
def create_token(number):
    _verify_jwt()
    installation = found(next((it for it in hub().bot.installations.values() if it.id == number), None))
    if installation.suspended:
        refuse(403, "This installation has been suspended")
    asked = request.get_json(silent=True) or {}
    permissions = asked.get("permissions", installation.permissions)
    if any(installation.permissions.get(name) not in (level, "write") for name, level in permissions.items()):
        refuse(422, "The permissions requested are not granted to this installation.")
    reach = installation.repositories
    if names := asked.get("repositories"):
        reach = [repository for repository in reach if repository.json()["name"] in names]
        if len(reach) < len(set(names)):
            refuse(422, "There is at least one repository that does not exist or is not accessible.")
    secret = hub().token(dict(permissions), App.login)
    hub().tokens[secret].repositories, hub().tokens[secret].remaining = reach, 5000
    return {"token": secret, "expires_at": timestamp(time.time() + 3600), "permissions": permissions}, 201


@api.get("/installation/repositories")
def list_repositories():
    with hub().lock:
        return paged([repository.json() for repository in hub().admit().repositories], "repositories")


def _verify_jwt():
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    try:
        claims = jwt.decode(token, _public_key(), ["RS256"], options={"require": ["iat", "exp", "iss"]})
    except jwt.PyJWTError:
        refuse(401, "A JSON web token could not be decoded")
    if scheme != "Bearer" or str(claims["iss"]) != str(App.id):
        refuse(401, "Integration not found")
    if claims["exp"] > time.time() + 600:
        refuse(401, "'Expiration time' claim ('exp') is too far in the future")
