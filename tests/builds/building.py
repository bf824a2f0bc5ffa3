"""One build through `Builder`, with no comparison around it."""

import threading
from itertools import count

from kernelbot.builds.builder import Builder
from kernelbot.builds.progress import Progress
from kernelbot.builds.recipe import Recipe
from kernelbot.git.repository import Repository
from kernelbot.git.workspace import Workspace
from kernelbot.settings.schema import Settings
from tests.support import commit


class Told(Progress):
    def __init__(self):
        self.lines = []

    def note(self, message):
        self.lines.append(message)

    def status(self, side, text):
        self.lines.append(text or "")


class Building:
    def __init__(self, folder, files=None):
        self.folder, self.root, self.told, self._runs = folder, folder / "project", Told(), count()
        commit(self.root, files or {"a": ""})

    def builder(self, **fields):
        workspace = Workspace(Repository(self.root), self.folder / f"work/run-{next(self._runs)}")
        return Builder(workspace, self.root, self.folder / "logs", self.told, **fields)

    def recipe(self, builder, treatment="off", keep_tree=None, fields=None, **settings):
        head = builder.workspace.commit(None)
        settings = Settings(**{"binaries": ("app",), "stabilize": "off"} | settings)
        tree = builder.workspace.store.tree(head)
        return Recipe("head", head, tree, settings, (), treatment, keep_tree=keep_tree, **fields or {})

    def build(self, build, builder=None, **settings):
        """Of the working tree."""
        builder = builder or self.builder()
        recipe = self.recipe(builder, build=build, **settings)
        self.toolchain = builder.toolchain(recipe)
        return builder.build(recipe, self.toolchain, threading.Event())

    @property
    def log(self):
        return (self.folder / "logs/head.log").read_text()
