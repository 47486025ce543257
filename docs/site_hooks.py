"""Fits pages that are written to be read in the repository to the MkDocs site."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

README = Path(__file__).parents[1] / "README.md"


def on_files(files: Files, config: MkDocsConfig) -> None:
    """The README is the site's first page."""
    files.append(File.generated(config, "index.md", content=README.read_text("utf-8").replace("](docs/", "](")))


def on_page_markdown(markdown: str, **_: Any) -> str:
    """The site holds no source files, so a link to one becomes its path."""

    def as_path(link: re.Match[str]) -> str:
        text, path = link.groups()
        return f"`{path}`" if path.endswith(text.strip("`")) else f"{text} (`{path}`)"

    return re.sub(r"\[([^\]]+)\]\(\.\./([^)]+)\)", as_path, markdown)
