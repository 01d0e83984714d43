"""Users, certificates and ACLs for a secured broker. The ACLs are those that docs/security.md gives."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.harness.certificates import issue_certificate
from tests.harness.kafka import Kafka
from tests.harness.paths import ROOT
from tests.harness.wait import wait_for

GUIDE = ROOT / "docs/security.md"
RESOURCES = {
    "Topic": ResourceType.TOPIC,
    "Group": ResourceType.GROUP,
    "TransactionalId": ResourceType.TRANSACTIONAL_ID,
}


def add_user(kafka: Kafka, name: str, password: str) -> None:
    """For both SCRAM mechanisms."""
    for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
        change = UserScramCredentialUpsertion(name, ScramCredentialInfo(mechanism, 4096), password.encode())
        kafka.admin.alter_user_scram_credentials([change])[name].result()

    def is_known() -> bool:
        answer = kafka.admin.describe_user_scram_credentials([name])[name]  # type: ignore[index]
        return answer.exception() is None and len(answer.result().scram_credential_infos) == 2

    wait_for(f"the broker to know {name}", is_known)


def documented_acls() -> list[tuple[str, str]]:
    """Each resource type and operation in the guide's table."""
    rows = re.findall(r"^\| (\w+) \| `shop\.`, prefixed \| ([\w, ]+) \|", GUIDE.read_text(), re.MULTILINE)
    return [(resource, operation) for resource, operations in rows for operation in operations.split(", ")]


def grant_documented_acls(
    kafka: Kafka, user: str, prefix: str = "shop.", *, without: Collection[tuple[str, str]] = ()
) -> None:
    """`prefix` takes the place of the guide's. Returns once the ACLs are in force."""
    principal, allow, prefixed = f"User:{user}", AclPermissionType.ALLOW, ResourcePatternType.PREFIXED
    bindings = []
    for resource, operation in set(documented_acls()) - set(without):
        allowed = AclOperation[re.sub("(?<=.)(?=[A-Z])", "_", operation).upper()]
        bindings.append(AclBinding(RESOURCES[resource], prefix, prefixed, principal, "*", allowed, allow))
    for future in kafka.admin.create_acls(bindings).values():
        future.result()
    own = AclBindingFilter(ResourceType.ANY, prefix, prefixed, principal, "*", AclOperation.ANY, allow)
    wait_for(f"the ACLs of {user}", lambda: set(bindings) <= set(kafka.admin.describe_acls(own).result()))


def make_key_pair(folder: Path, name: str, authority: Path | None = None) -> tuple[str, str]:
    """An RSA certificate and its key as PEM, as a Secret holds them."""
    certificate, key = issue_certificate(folder, name, authority=authority, rsa=True)
    return certificate.read_text(), key.read_text()


def mount_secret(folder: Path, data: Mapping[str, str]) -> str:
    """Lays the files out as the kubelet does, behind links, and returns the folder's path."""
    (folder / "..data").mkdir(parents=True)
    for key, value in data.items():
        (folder / "..data" / key).write_text(value)
        (folder / key).symlink_to(f"..data/{key}")
    return str(folder)
