"""The TLS key that is made for one run."""

from pathlib import Path

from distributed import Security


def write_key(security: Security, folder: Path) -> None:
    """Write the workers' certificate and key as files that only this user can read."""
    for part in ("cert", "key"):
        (file := folder / f"{part}.pem").touch(mode=0o600)
        file.write_text(getattr(security, f"tls_worker_{part}"))


def tls_arguments(folder: Path) -> list[str]:
    """Return the options with which `dask worker` finds what `write_key` wrote."""
    files = {"ca-file": "cert", "cert": "cert", "key": "key"}
    return [word for k, v in files.items() for word in (f"--tls-{k}", str(folder / f"{v}.pem"))]
