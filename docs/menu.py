"""An MkDocs hook that makes the site's menu: the README's pages, and the ops by family."""

import re
from pathlib import Path

from declops.catalog.topics import builtin_topics, by_family


def on_config(config):
    readme = (Path(config.config_file_path).parent / "README.md").read_text(encoding="utf-8")
    families = [
        {family: [f"ops/{topic.name}.md" for topic in topics]}
        for family, topics in by_family(builtin_topics()).items()
    ]
    config.nav = ["index.md"] + [
        {title: [page, *families] if page == "ops/index.md" else page}
        for title, page in re.findall(r"^\| \[(.+?)\]\(docs/(.+?)\)", readme, re.MULTILINE)
    ]
