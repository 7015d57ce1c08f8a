__version__ = "0.3.0"

LIBRARIES = "dask distributed numba numpy opencv-python-headless scikit-learn scipy zarr"


def versions() -> dict[str, str]:
    """Return the versions of softbow, Python and the libraries that results depend on."""
    import platform
    from contextlib import suppress
    from importlib.metadata import PackageNotFoundError, version

    numbers = {"softbow": __version__, "python": platform.python_version()}
    for name in LIBRARIES.split():
        with suppress(PackageNotFoundError):  # conda and opencv-python name some differently.
            numbers[name] = version(name)
    return numbers
