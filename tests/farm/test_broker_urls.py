from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnx_light.errors import UsageError
from onnx_light.tasks.address import parse_broker_url
from onnx_light.tasks.connect import redact
from onnx_light.tasks.delays import Delays


@pytest.mark.parametrize(
    ("url", "shown", "username", "password"),
    [
        ("redis://farm", "redis://farm:6379/0", None, None),
        (" REDIS://farm:7000/3/\r\n", "redis://farm:7000/3", None, None),
        ("redis://:secret@10.0.0.1/", "redis://10.0.0.1:6379/0", None, "secret"),
        ("redis://ann:p@ss/w?r#d:@[::1]:1", "redis://[::1]:1/0", "ann", "p@ss/w?r#d:"),
        ("rediss://a%40b:%2F@farm", "rediss://farm:6379/0", "a@b", "/"),
        ("rediss://h?ssl_cert_reqs=CERT_NONE", "rediss://h:6379/0?ssl_cert_reqs=none", None, None),
    ],
)
def test_a_url_is_read_and_shown_without_credentials(url, shown, username, password):
    address = parse_broker_url(url)
    assert (redact(url), address.username, address.password) == (shown, username, password)
    assert redact(shown) == shown


@pytest.mark.parametrize(
    "url",
    [
        "",
        "farm:6379",
        "amqp://ann:secret@farm",
        "redis://ann:secret",
        "redis://secret@farm",
        "redis://:secret@",
        "redis://:secret@farm:99999",
        "redis://:secret@a..b",
        "redis://:secret@farm/zero",
        "redis://farm?password=secret",
        "rediss://farm?password=secret",
        "rediss://farm?ssl_cert_reqs=secret",
        "rediss://:secret@farm?ssl_ca_certs=/no/such/file",
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(UsageError, match="broker URL") as refusal:
        parse_broker_url(url)
    assert "secret" not in str(refusal.value)


@settings(derandomize=True, database=None, deadline=None)
@given(st.text(min_size=1), st.text(min_size=1))
def test_any_credentials_arrive_intact_and_are_never_shown(username, password):
    address = parse_broker_url(f"redis://{quote(username)}:{quote(password)}@farm")
    assert (address.username, address.password) == (username, password)
    assert (str(address), repr(address)) == (
        redact("redis://farm"),
        repr(parse_broker_url("redis://farm")),
    )


def test_tls_verifies_the_server_unless_told_not_to():
    options = parse_broker_url("rediss://farm").connection_options()
    assert (options["ssl_cert_reqs"], options["ssl_check_hostname"]) == ("required", True)


@pytest.mark.parametrize("value", ["soon", "0", "-1", "nan", "inf"])
def test_a_bad_delay_is_refused_by_name(monkeypatch, value):
    monkeypatch.setenv("ONNX_LIGHT_WAIT", value)
    with pytest.raises(UsageError, match="ONNX_LIGHT_WAIT"):
        Delays.from_environment()
