"""Which release of a library is installed, for the few results that an old one cannot give."""

from importlib.metadata import version

from packaging.version import Version


def is_before(library, release):
    return Version(version(library)) < Version(release)
