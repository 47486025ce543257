"""Installs throwaway plugins, as a directory to put on the module path."""

import textwrap

PREAMBLE = """
import os, pathlib, time
from akg.backends.api import Lacks, hookimpl
from akg.backends.reference import Reference
AKG_API_VERSION = 1
HERE = pathlib.Path(__file__).parent
"""


def install(directory, package, code, entry=None, version="1.0"):
    """`code` follows the PREAMBLE. The entry point is named after the package unless `entry` is given."""
    record = directory / f"{package}.dist-info"
    record.mkdir(parents=True, exist_ok=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n")
    (record / "entry_points.txt").write_text(f"[akg]\n{entry or package} = {package}\n")
    (directory / f"{package}.py").write_text(PREAMBLE + textwrap.dedent(code))


def backend(name, body=""):
    """The code of a plugin whose backend is the reference under another name, with `body` in its class."""
    members = textwrap.indent(f"name = {name!r}\n{textwrap.dedent(body)}", "    ")
    return f"class Mine(Reference):\n{members}\n@hookimpl\ndef akg_backends():\n    return [Mine()]\n"
