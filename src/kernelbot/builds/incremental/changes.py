"""Which sources a change reaches, by the compilers' record, and which changes that record does not explain.

Paths are relative to the checkout, where they lie in it.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from kernelbot.builds.record import is_of_a_configure_check
from kernelbot.git.folders import files_under
from kernelbot.git.repository import GitError, Repository
from kernelbot.git.workspace import COMPILED, Blob
from kernelbot.model.paths import BUILD_FILE, DOCUMENT
from kernelbot.model.record import CompilerRecord
from kernelbot.settings.schema import SETTINGS_FILE, Settings
from kernelbot.source.files import is_source


class Dependencies:
    def __init__(self, record: CompilerRecord, root: Path) -> None:
        self._record, self._root = record, root
        self.files = self._relative(record.files)
        self.modules = self._relative(module for job in record.compilations for module in job.modules)
        self.jobs = Counter(job.source.removeprefix(f"{root}/") for job in record.compilations)  # By source.

    def readers(self, paths: Iterable[str]) -> set[str]:
        """The sources whose compilation may have read one of `paths`."""
        given = {str(self._root / path) for path in paths}
        any_for_flang = given & self._record.headers
        unknown = {"flang": any_for_flang, "clang": [path for path in any_for_flang if not is_module(path)]}
        return self._relative(
            job.source
            for job in self._record.compilations
            if job.source in given or (unknown[job.compiler] if job.reads is None else given.intersection(job.reads))
        )

    def generated_from(self, paths: Iterable[str]) -> set[str]:
        given = {str(self._root / path) for path in paths}
        return self._relative(file for file, its in self._record.templates.items() if given.intersection(its))

    def with_module_users(self, sources: set[str]) -> set[str]:
        """At any depth, since a module's file holds checksums of those that it uses."""
        given = {str(self._root / source) for source in sources}
        jobs = (job for job in self._record.compilations if job.source in given)
        users = self.readers(module for job in jobs for module in job.modules)
        return sources if users <= sources else self.with_module_users(sources | users)

    def doubt(self, path: str, old: Blob | None, new: Blob | None) -> str | None:
        """Why a build tool cannot be trusted with this change, as a clause. Make compares times and nothing else."""
        if new is None:
            return f"{path} is gone, and what was built from it would stay"
        if not self._record.compilations:
            return f"{path} changed, and the compilers keep no record of what they read"
        if self._record.is_damaged:
            return f"{path} changed, and the compilers' record is incomplete"
        if not (new.is_file and (old is None or old.is_file)):
            return f"the link or submodule {path} changed"
        if path.endswith(COMPILED):
            return f"{path} may be a product of the build, and it changed"
        if old is not None:
            return None if path in self.files else f"{path} changed, and no compiler read it"
        if not is_source(path):
            return f"{path} is new, and the build may read it"
        name = PurePosixPath(path).name
        hidden = min((file for file in self.files if PurePosixPath(file).name == name), default=None)
        return hidden and f"{path} is new, and may be read in place of {hidden}"

    def unseen_reader(self, path: str, given: Collection[str], settings: Settings) -> str | None:
        """A product that may depend on a header of the commit, though no record says so. `given` is the commit."""
        if path in self.jobs or path not in self.files:
            return None
        recorded = self._relative(job.output for job in self._record.compilations if job.output)
        for product, _ in files_under(self._root):
            is_unrecorded = product.endswith(".o") and product not in recorded and product not in given
            if is_unrecorded and not is_of_a_configure_check(f"/{product}"):
                return product
        # What names its template in line markers is followed like any source.
        marked = self._relative(self._record.templates)
        made = (file for file in self.files - marked if file not in given and not file.startswith("/"))
        generated = min((file for file in made if not is_module(file)), default=None)
        return generated if generated and _is_named([PurePosixPath(path).name], self._root, settings) else None

    def _relative(self, paths: Iterable[str]) -> set[str]:
        return {path.removeprefix(f"{self._root}/") for path in paths}


def is_module(path: str) -> bool:
    return path.endswith(".mod")


def inert(changed: Collection[str], root: Path, settings: Settings) -> set[str]:
    """Those that no build depends on: documents that nothing names, and the settings, which choose the checkout."""
    documents = (path for path in changed if _is_document(path))
    return {path for path in documents if not _is_named(_spellings(path), root, settings)} | {SETTINGS_FILE}


def _is_document(path: str) -> bool:
    return bool(DOCUMENT.search(path)) and not (is_source(path) or BUILD_FILE.fullmatch(path) or path.endswith(".py"))


def _spellings(path: str) -> list[str]:
    """Its name, and its ending after a wildcard or a variable."""
    file = PurePosixPath(path)
    return [file.name, *(f"{wildcard}{file.suffix}" for wildcard in "*%)}" if file.suffix)]


def _is_named(spellings: list[str], root: Path, settings: Settings) -> bool:
    """By a command, a build file or a script."""
    commands = f"{settings.prepare} {settings.setup} {settings.build}"
    naming: list[str] = []
    with suppress(GitError):  # Nothing matches.
        patterns = (f"-e{spelling}" for spelling in spellings)
        naming = Repository(root).records("grep", "--recurse-submodules", "--no-color", "-lzIF", *patterns)
    return any(spelling in commands for spelling in spellings) or not all(map(_only_mentions, naming))


def _only_mentions(path: str) -> bool:
    return _is_document(path) or is_source(path) or PurePosixPath(path).name.startswith(".git")
