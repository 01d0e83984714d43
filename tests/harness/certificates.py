"""TLS certificates that last a day."""

import subprocess
from pathlib import Path


def issue_certificate(
    folder: Path, name: str, *, address: str | None = None, authority: Path | None = None, rsa: bool = False
) -> tuple[Path, Path]:
    """Writes NAME.crt for CN=`name` and that IP address, and NAME.key, and returns both paths.

    `authority` is a folder with ca.crt and ca.key. Without one, the certificate signs itself.
    """
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command: list[str | Path] = ["openssl", "req", "-x509", "-nodes", "-days", "1", "-subj", f"/CN={name}"]
    command += ["-newkey", "rsa:2048"] if rsa else ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    if address:
        command += ["-addext", f"subjectAltName=IP:{address}"]
    if authority:
        command += ["-CA", authority / "ca.crt", "-CAkey", authority / "ca.key"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key
