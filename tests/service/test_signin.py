import time
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
import requests
from sqlalchemy import update

from kernelbot.binary.scan import scan
from kernelbot.service.store.tables import KnownRepository
from kernelbot.service.web import create_app, signin
from tests.support import case, results
from tests.support.fake_github import oauth
from tests.support.history import Branch, kernel_links, publish
from tests.support.service import Rig

SECRET = "/repos/org/secret"
CREDENTIALS = {"CLIENT_ID": oauth.CLIENT_ID, "CLIENT_SECRET": oauth.CLIENT_SECRET}


@pytest.fixture
def rig(tmp_path, request):
    variables = getattr(request, "param", CREDENTIALS)
    with Rig(tmp_path, **variables) as rig:
        rig.hub.oauth.callback_url = f"{variables.get('PUBLIC_URL', 'http://localhost')}/signin/callback"
        yield rig


@pytest.fixture
def secret(rig):
    """A private repository beside a public one. `reader` can read it."""
    Branch(rig, "org/open")
    branch = Branch(rig, "org/secret", private=True)
    branch.repository.roles["reader"] = "read"
    branch.record(0, scan([case("if-clause")[0]]))
    return branch


@pytest.fixture
def wait(monkeypatch):
    def let_pass(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return let_pass


def browser(rig):
    """A visitor without cookies, on a server of their own."""
    return create_app(rig.service).test_client()


def authorize(web, destination=SECRET, **form):
    """Goes to GitHub, and gives the address that it sends the visitor back to."""
    consent = web.get(f"/signin?{urlencode({'next': destination})}").location
    return requests.post(consent, {"login": "reader"} | form, allow_redirects=False, timeout=60).headers["Location"]


def signed_in(rig, login="reader"):
    web = browser(rig)
    assert web.get(authorize(web, login=login)).location == SECRET
    return web


def copy_of(rig, web, value=None):
    other = browser(rig)
    other.set_cookie("kernelbot-session", value or web.get_cookie("kernelbot-session").value)
    return other


def test_reader_signs_in_and_returns_to_the_page(rig, secret):
    web = browser(rig)
    assert 'href="/signin?next=%2Frepos%2Forg%2Fsecret"' in web.get(SECRET).text
    page = web.get(authorize(web), follow_redirects=True)
    assert (page.status_code, page.request.path) == (200, SECRET)
    assert "m_flow::step" in page.text
    assert "org/secret" in web.get("/").text


@pytest.mark.parametrize("visitor", ["nobody", "stranger", "stranger while GitHub is down"])
def test_private_repository_looks_like_one_that_does_not_exist(rig, secret, visitor):
    run = publish(rig, secret.repository.open_pull(), results.of_case("if-clause"))
    reader = signed_in(rig)
    [kernel] = kernel_links(reader.get(SECRET).text)
    web = browser(rig) if visitor == "nobody" else signed_in(rig, "stranger")
    paths = [SECRET, f"{SECRET}?key=x", kernel, run, f"{run}/log", f"{run}/result.json"]
    assert [reader.get(path).status_code for path in paths if "?" not in path] == [200] * 5
    if "down" in visitor:
        rig.hub.fail("GET", "/user", times=100)

    def seen(path):
        response = web.get(path)
        headers = {name: value for name, value in response.headers if name != "Content-Length"}
        return response.status_code, headers, response.text.replace(urlencode({"next": path}), "")

    for path in paths:
        assert seen(path) == seen(path.replace("secret", "absent").replace(run, "/runs/999"))
        assert seen(path)[0] == (503 if "down" in visitor else 404)
    assert "org/open" in web.get("/").text
    assert not any("secret" in web.get(path).text for path in ("/", "/repos/org/open", "/metrics", "/healthz"))


def test_private_kernel_is_not_reached_through_a_public_repository(rig, secret):
    [kernel] = kernel_links(signed_in(rig).get(SECRET).text)
    assert browser(rig).get(kernel.replace("secret", "open")).status_code == 404


@pytest.mark.parametrize("rig", [{}], indirect=True)
def test_private_pages_are_refused_where_sign_in_is_not_set_up(rig, secret):
    web = browser(rig)
    assert [web.get(path).status_code for path in (SECRET, "/signin", "/repos/org/open")] == [404, 404, 200]
    assert "This service has no sign-in" in web.get(SECRET).text


def test_repository_that_turns_private_is_hidden_at_once(rig, secret):
    repository = rig.hub.repository("org/open")
    repository.private = True
    rig.deliver("repository", repository.event(action="privatized"))
    assert browser(rig).get("/repos/org/open").status_code == 404


def test_repository_is_not_shown_on_an_old_word_that_it_is_public(rig, secret):
    with rig.service.database.write() as session:
        session.execute(update(KnownRepository).values(confirmed=time.time() - 86401))
    assert browser(rig).get("/repos/org/open").status_code == 404
    rig.poll()
    assert browser(rig).get("/repos/org/open").status_code == 200


@pytest.mark.parametrize("loss", ["role", "token", "installation"])
def test_lost_access_ends_within_five_minutes(rig, secret, wait, loss):
    web = signed_in(rig)
    assert web.get(SECRET).status_code == 200
    if loss == "role":
        del secret.repository.roles["reader"]
    elif loss == "token":
        rig.hub.tokens.clear()
    else:
        rig.hub.bot.installations["org"].suspended = True
    rig.hub.requests.clear()
    assert web.get(SECRET).status_code == 200
    assert rig.hub.requests == []
    wait(300)
    page = web.get(SECRET)
    assert page.status_code == 404
    assert ("Sign in with GitHub" in page.text) == (loss == "token")


def test_outage_does_not_prolong_access(rig, secret, wait):
    web = signed_in(rig)
    assert web.get(SECRET).status_code == 200
    wait(300)
    rig.hub.fail("GET", "/user", times=2)
    assert web.get(SECRET).status_code == 503
    assert "only public repositories are listed" in web.get("/").text
    assert web.get(SECRET).status_code == 200


def test_session_ends_after_eight_hours(rig, secret, wait):
    web = signed_in(rig)
    cookie = web.get_cookie("kernelbot-session").value
    wait(signin.SESSION_SECONDS - 60)
    assert copy_of(rig, web, cookie).get(SECRET).status_code == 200
    wait(120)
    assert copy_of(rig, web, cookie).get(SECRET).status_code == 404


def test_reader_of_many_repositories_finds_the_last(rig):
    for number in range(120):
        rig.repository(f"org/other{number}").roles["reader"] = "read"
    Branch(rig, "org/secret", private=True).repository.roles["reader"] = "read"
    assert signed_in(rig).get(SECRET).status_code == 200


def test_sign_in_spans_server_processes(rig, secret):
    first, second = (rig.start("serve") and rig.url for _ in range(2))
    rig.hub.oauth.callback_url = f"{second}/signin/callback"
    with requests.Session() as web:
        consent = web.get(f"{first}/signin?next={SECRET}")
        assert web.post(consent.url, {"login": "reader"}).url == second + SECRET
        assert [web.get(url + SECRET).status_code for url in (first, second)] == [200, 200]


def test_signing_out_also_ends_a_copy_of_the_cookie(rig, secret):
    web = signed_in(rig)
    cookie = web.get_cookie("kernelbot-session").value
    assert web.get(SECRET).status_code == 200
    assert web.post("/signout").location == "/"
    assert web.get_cookie("kernelbot-session") is None
    web.set_cookie("kernelbot-session", cookie)
    assert [each.get(SECRET).status_code for each in (web, copy_of(rig, web))] == [404, 404]


def test_cookie_hides_the_token_and_cannot_be_altered(rig, secret):
    web = signed_in(rig)
    cookie = web.get_cookie("kernelbot-session")
    assert (cookie.http_only, cookie.same_site) == (True, "Lax")
    assert not any(token in cookie.value for token in rig.hub.tokens)
    web.get("/signin")
    altered = cookie.value[:40] + cookie.value[40:].swapcase()
    for value in (altered, "é", web.get_cookie("kernelbot-signin").value):
        assert copy_of(rig, web, value).get(SECRET).status_code == 404


@pytest.mark.parametrize("rig", [CREDENTIALS | {"PUBLIC_URL": "https://bot.test/kernelbot"}], indirect=True)
def test_behind_a_proxy_with_https_and_a_path(rig, secret):
    web, proxied = browser(rig), {"base_url": "https://bot.test/kernelbot"}
    assert "https://bot.test/kernelbot/signin?next=%2Frepos" in web.get(SECRET, **proxied).text
    consent = web.get(f"/signin?next={SECRET}", **proxied).location
    assert parse_qs(urlsplit(consent).query)["redirect_uri"] == ["https://bot.test/kernelbot/signin/callback"]
    back = requests.post(consent, {"login": "reader"}, allow_redirects=False, timeout=60).headers["Location"]
    assert web.get(f"/signin/callback?{urlsplit(back).query}", **proxied).location == f"/kernelbot{SECRET}"
    assert web.get_cookie("__Host-kernelbot-session", "bot.test").secure
    assert f'href="/kernelbot{SECRET}/kernels/' in web.get(SECRET, **proxied).text


def test_callback_works_only_in_the_browser_that_began(rig, secret):
    web, other = browser(rig), browser(rig)
    back = authorize(web)
    assert other.get(back).status_code == 400
    others = authorize(other)
    assert other.get(back).status_code == 400
    assert web.get(back.partition("&state")[0]).status_code == 400
    assert ("POST", "/login/oauth/access_token") not in rig.hub.requests
    # With the right state, somebody else's code still lacks its verifier.
    assert other.get(back.partition("&")[0] + "&" + others.partition("&")[2]).status_code == 400
    assert other.get_cookie("kernelbot-session") is None


def test_callback_works_once_and_for_ten_minutes(rig, secret, wait):
    web = browser(rig)
    back = authorize(web)
    assert [web.get(back).status_code for _ in range(2)] == [302, 400]
    back = authorize(web)
    wait(602)
    assert web.get(back).status_code == 400


def test_sign_in_leads_only_to_our_own_pages(rig):
    web = browser(rig)
    elsewhere = ["https://x.test/runs/1", "//x.test", "/\\x.test", "/\t/x.test", "javascript:alert(1)", "/signout"]
    for destination in [*elsewhere, "/runs/1\r\nSet-Cookie: a=b", "/runs/..//x.test", "/runs/" + "1" * 5000, ""]:
        assert web.get(authorize(web, destination)).location == "/"
    for destination in ("/runs/7?key=gfx90a+%28debug%29", "/repos/a.b/c-d_e?q=m_flow::step&page=2"):
        assert web.get(authorize(web, destination)).location == destination


def test_cancelled_sign_in_says_so(rig):
    web = browser(rig)
    page = web.get(authorize(web, cancel=""))
    assert (page.status_code, "You cancelled the sign-in" in page.text) == (403, True)


@pytest.mark.parametrize("rig", [CREDENTIALS | {"CLIENT_SECRET": "mistyped"}], indirect=True)
def test_wrong_client_secret_is_named(rig):
    web = browser(rig)
    page = web.get(authorize(web))
    assert page.status_code == 502
    assert "incorrect_client_credentials" in page.text
    assert "KERNELBOT_CLIENT_SECRET" in page.text


def test_outage_during_sign_in_can_be_tried_again(rig):
    web = browser(rig)
    back = authorize(web)
    rig.hub.fail("POST", "/login/oauth/access_token")
    assert [web.get(back).status_code for _ in range(2)] == [503, 302]
