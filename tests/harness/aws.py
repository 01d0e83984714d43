"""Stand-ins for AWS on this machine, and AWS's own signers to check ours against."""

import base64
import json
import re
import socket
import ssl
import struct
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from tests.harness import wire
from tests.harness.paths import TOOLCHAIN
from tests.harness.web import Request, Response, WebServer, json_response

Keys = tuple[str, str, str]  # The id, the secret and the session's token.

# A test's process takes no credentials from whoever runs the tests.
NO_CREDENTIALS = {"AWS_EC2_METADATA_DISABLED": "true"} | dict.fromkeys(
    ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI"], ""
)

# It is given its keys and its time, and so looks nothing up.
_SIGNER = """
import datetime, json, sys
from unittest import mock
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from botocore import auth, awsrequest, credentials

job = json.load(sys.stdin)
keys = credentials.Credentials(*(part or None for part in job["keys"]))
with mock.patch.object(auth, "get_current_datetime", lambda: datetime.datetime.strptime(job["time"], "%Y%m%dT%H%M%SZ")):
    if "url" in job:
        request = awsrequest.AWSRequest("POST", job["url"], data=job["body"])
        auth.SigV4Auth(keys, "sts", job["region"]).add_auth(request)
        print(request.headers["Authorization"])
    else:
        class Fixed(credentials.CredentialProvider):
            def load(self):
                return keys
        print(MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(job["region"], Fixed())[0])
"""


def _sign(**job: object) -> str:
    env = NO_CREDENTIALS | {"PYTHONPATH": str(TOOLCHAIN / "clouds/msk-signer")}
    done = subprocess.run(
        [sys.executable, "-c", _SIGNER], input=json.dumps(job), env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{done.stderr}\nhas `tools/setup clouds` run?"
    return done.stdout.strip()


def read_msk_token(token: str) -> dict[str, str]:
    """Its URL's parameters, and the rest of the URL as `place`."""
    assert "=" not in token
    url = base64.urlsafe_b64decode(token + "==").decode()
    return {"place": url.partition("?")[0], **dict(parse_qsl(urlsplit(url).query, strict_parsing=True))}


def msk_token_by_aws(keys: Keys, region: str, time: str) -> str:
    return _sign(keys=keys, region=region, time=time)


def sts_authorization_by_aws(keys: Keys, region: str, url: str, request: Request) -> str:
    return _sign(keys=keys, region=region, time=request.headers["X-Amz-Date"], url=url, body=request.body.decode())


class AwsCredentials(WebServer):
    """STS, and the EKS Pod Identity agent. Both give out `keys`, the agent and a web identity only for `token`."""

    def __init__(self, keys: Keys, token: str, lifetime: int = 3600) -> None:
        super().__init__()
        self.keys, self.token, self.lifetime = keys, token, lifetime
        self.env: Mapping[str, str] = NO_CREDENTIALS | {"AWS_ENDPOINT_URL_STS": self.url}
        self.agent_url = f"{self.url}/v1/credentials"

    def answer(self, request: Request) -> Response:
        expiration = f"{datetime.now(UTC) + timedelta(seconds=self.lifetime):%Y-%m-%dT%H:%M:%SZ}"
        fields = {"AccessKeyId": self.keys[0], "SecretAccessKey": self.keys[1], "Expiration": expiration}
        if request.target == "/v1/credentials":
            allowed = request.headers["Authorization"] == self.token
            return json_response(200, fields | {"Token": self.keys[2]}) if allowed else Response(400, b"no")
        action = request.form["Action"]
        if action == "AssumeRoleWithWebIdentity" and request.form["WebIdentityToken"] != self.token:
            return Response(400, b"<ErrorResponse><Error><Code>InvalidIdentityToken</Code></Error></ErrorResponse>")
        xml = "".join(f"<{name}>{value}</{name}>" for name, value in (fields | {"SessionToken": self.keys[2]}).items())
        result = f"<{action}Result><Credentials>{xml}</Credentials></{action}Result>"
        return Response(200, f"<{action}Response>{result}</{action}Response>".encode())


class MskDoor:
    """Speaks Kafka over TLS as far as the login, notes the token, and refuses it in MSK's words."""

    _HANDSHAKE, _VERSIONS, _AUTHENTICATE = 17, 18, 36

    def __init__(self, tls: ssl.SSLContext) -> None:
        self.tokens: list[str] = []
        self._tls = tls
        self._listener = socket.create_server((wire.HOST, 0))
        self.bootstrap = f"{wire.HOST}:{self._listener.getsockname()[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, plain: socket.socket) -> None:
        with suppress(OSError), self._tls.wrap_socket(plain, server_side=True) as client, client.makefile("rb") as sent:
            while request := sent.read(int.from_bytes(sent.read(4))):
                wire.write_frame(client, request[4:8] + self._answer(request))

    @staticmethod
    def _tokens_in(request: bytes) -> list[str]:
        return [token.decode() for token in re.findall(rb"\x01auth=Bearer ([^\x01]+)\x01", request)]

    def _answer(self, request: bytes) -> bytes:
        def string(text: bytes) -> bytes:
            return struct.pack(">h", len(text)) + text

        api, version = struct.unpack_from(">hh", request)
        if api == self._VERSIONS:
            known = [(self._HANDSHAKE, 0, 1), (self._VERSIONS, 0, 0), (self._AUTHENTICATE, 0, 1)]
            error = 35 if version else 0  # UNSUPPORTED_VERSION
            return struct.pack(">hi", error, len(known)) + b"".join(struct.pack(">3h", *each) for each in known)
        if api == self._HANDSHAKE:
            return struct.pack(">hi", 0, 1) + string(b"OAUTHBEARER")
        self.tokens += self._tokens_in(request)
        return struct.pack(">h", 58) + string(b"[a-request-id]: Access denied") + struct.pack(">iq", 0, 0)


class MskBroker(MskDoor):
    """Also lets clients in, and then passes their requests on to a lone local broker."""

    def __init__(self, tls: ssl.SSLContext, bootstrap: str) -> None:
        super().__init__(tls)
        self.refuses_built_in = False
        self.built_in_tokens: list[str] = []  # Of the built-in client, where `tokens` has librdkafka's too.
        self.built_in_apis: set[int] = set()  # What that asked for once it was in.
        self._port = int(bootstrap.rpartition(":")[2])

    def _serve(self, plain: socket.socket) -> None:
        with (
            suppress(OSError),
            self._tls.wrap_socket(plain, server_side=True) as client,
            client.makefile("rb") as sent,
            socket.create_connection((wire.HOST, self._port)) as broker,
        ):
            is_built_in = is_in = False
            while request := sent.read(int.from_bytes(sent.read(4))):
                api = wire.api_of(request)
                if api == self._VERSIONS:
                    is_built_in = b"librdkafka" not in request  # It has the name of the client's software.
                    answer = wire.with_newest_version(self._pass_on(request, broker), wire.Api.SASL_AUTHENTICATE, 1)
                elif api == self._HANDSHAKE:
                    answer = request[4:8] + self._answer(request)
                elif api == self._AUTHENTICATE:
                    refusal = self._answer(request)
                    self.built_in_tokens += self._tokens_in(request) if is_built_in else []
                    is_in = not (is_built_in and self.refuses_built_in)
                    answer = request[4:8] + (struct.pack(">hhiq", 0, -1, 0, 0) if is_in else refusal)
                elif is_in:
                    self.built_in_apis |= {api} if is_built_in else set()
                    answer = self._pass_on(request, broker)
                else:
                    return
                wire.write_frame(client, answer)

    def _pass_on(self, request: bytes, broker: socket.socket) -> bytes:
        wire.write_frame(broker, request)
        its, own = (wire.HOST.encode() + port.to_bytes(4) for port in (self._port, self._listener.getsockname()[1]))
        return wire.read_frame(broker).replace(its, own)
