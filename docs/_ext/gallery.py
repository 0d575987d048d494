"""Run the notebooks side by side, and take each one's thumbnail from its cell of that tag."""

from pathlib import Path

from docutils import nodes
from PIL import Image


def get_thumbnail_path(app, docname):
    return app.srcdir / "generated" / f"{Path(docname).name}.png"


def prepare_notebooks(app, env, docnames):
    notebooks = [
        name for name in docnames if name.startswith("gallery/") and name != "gallery/index"
    ]
    # Sphinx gives each process a run of neighbouring pages, so the notebooks are spread out.
    pages = [name for name in docnames if name not in notebooks]
    for i, name in enumerate(notebooks):
        pages.insert(i * len(docnames) // len(notebooks), name)
        get_thumbnail_path(app, name).touch()  # the index may be read before the notebook has run
    docnames[:] = pages


def save_thumbnail(app, doctree):
    for cell in doctree.findall(nodes.container):
        if "tag_thumbnail" in cell["classes"]:
            with Image.open(app.env.relfn2path(cell.next_node(nodes.image)["uri"])[1]) as figure:
                figure.thumbnail((640, 440))
                figure.save(get_thumbnail_path(app, app.env.docname))


def require_thumbnails(app, env):
    for path in (app.srcdir / "generated").glob("*.png"):
        if not path.stat().st_size:
            raise ValueError(f"gallery/{path.stem}.md has no figure in a cell tagged 'thumbnail'.")


def setup(app):
    if app.parallel <= 1:
        app.parallel = 2
    app.connect("env-before-read-docs", prepare_notebooks)
    app.connect("doctree-read", save_thumbnail, priority=400)  # before paths are rewritten
    app.connect("env-updated", require_thumbnails)
    return {"parallel_read_safe": True}
