"""The App's web sign-in, and what its user tokens can ask. Someone can read the repositories where they have a role."""

import base64
import hashlib
import secrets
from urllib.parse import urlencode

from flask import Blueprint, redirect, request

from tests.support.fake_github.routing import found, hub, paged, refuse
from tests.support.fake_github.world import user

web = Blueprint("oauth", __name__)
api = Blueprint("users", __name__)

CLIENT_ID, CLIENT_SECRET = "Iv23fakeclient", "a client secret that only the service has"

_CONSENT = """<!doctype html><html lang="en"><title>Fake GitHub</title><h1>Authorize kernelbot</h1>
<form method="post"><label>Login <input name="login" value="maintainer"></label>
<button>Authorize</button> <button name="cancel">Cancel</button></form>"""


class OAuth:
    def __init__(self, hub, prefix):
        self.callback_url = None  # As on the App's settings page.
        self.codes = {}
        hub.app.register_blueprint(web)
        hub.app.register_blueprint(api, url_prefix=prefix)


@web.route("/login/oauth/authorize", methods=["GET", "POST"])
def authorize():
    asked, callback_url = request.args, hub().oauth.callback_url
    if asked.get("client_id") != CLIENT_ID or asked.get("redirect_uri", callback_url) != callback_url:
        refuse(404, "Not Found")
    if request.method == "GET":
        return _CONSENT
    if "cancel" in request.form:
        answer = {"error": "access_denied"}
    else:
        answer = {"code": secrets.token_hex(10)}
        challenge = asked.get("code_challenge") if asked.get("code_challenge_method") == "S256" else None
        hub().oauth.codes[answer["code"]] = request.form["login"], challenge
    return redirect(f"{callback_url}?{urlencode(answer | {'state': asked.get('state', '')})}")


@web.post("/login/oauth/access_token")
def exchange():
    """Refusals have status 200, and the answer is a form unless JSON is asked for."""
    sent = request.form
    login, challenge = hub().oauth.codes.pop(sent.get("code"), (None, None))
    proof = base64.urlsafe_b64encode(hashlib.sha256(sent.get("code_verifier", "").encode()).digest()).rstrip(b"=")
    if (sent.get("client_id"), sent.get("client_secret")) != (CLIENT_ID, CLIENT_SECRET):
        answer = {"error": "incorrect_client_credentials"}
    elif login is None or challenge not in (None, proof.decode()):
        answer = {"error": "bad_verification_code"}
    else:
        answer = {"access_token": hub().token({}, login), "token_type": "bearer", "expires_in": 8 * 3600}
    return answer if request.headers.get("Accept") == "application/json" else urlencode(answer)


@api.delete("/applications/<client_id>/token")
def revoke(client_id):
    sent = request.authorization
    if sent is None or (client_id, sent.username, sent.password) != (CLIENT_ID, CLIENT_ID, CLIENT_SECRET):
        refuse(404, "Not Found")
    found(hub().tokens.pop(request.get_json()["access_token"], None))
    return "", 204


@api.get("/user")
def get_user():
    return user(_login())


@api.get("/user/installations")
def list_installations():
    login = _login()
    return paged([each.json() for each in hub().bot.installations.values() if _readable(each, login)], "installations")


@api.get("/user/installations/<int:number>/repositories")
def list_repositories(number):
    login = _login()
    installation = found(next((each for each in hub().bot.installations.values() if each.id == number), None))
    if installation.suspended:
        refuse(403, "This installation has been suspended")
    return paged([repository.json() for repository in _readable(installation, login)], "repositories")


def _login():
    with hub().lock:
        token = hub().admit()
    return refuse(403, "Resource not accessible by integration") if token.app else token.login


def _readable(installation, login):
    return [repository for repository in installation.repositories if login in repository.roles]
