"""The last step. It has the token, runs none of the project's code, and runs however the others ended."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import structs

from kernelbot.action.handoff import Handoff, set_outputs
from kernelbot.action.inputs import FailJob, Inputs
from kernelbot.builds import stabilize
from kernelbot.compare.judge import judge
from kernelbot.git.folders import remove
from kernelbot.github import accept_step, job, news, step
from kernelbot.github.errors import Forbidden
from kernelbot.github.events import Event, read_event
from kernelbot.github.news import News
from kernelbot.github.publishing import Published
from kernelbot.github.session import Session, links_of
from kernelbot.model import documents
from kernelbot.model.result import EXIT_CODES, Comparison, Failure, Result, Side
from kernelbot.settings.schema import Policy

_UPLOAD_ACTION = ".kernelbot-upload"  # As action.yml names it.


def report(handoff: Handoff, environ: Mapping[str, str]) -> int:
    """Returns the step's exit code."""
    inputs, event = handoff.brief().inputs, read_event(environ)
    if inputs.mode == "flags":
        _export_flags(handoff, environ)
        return 0
    if inputs.mode == "accept":
        if inputs.publisher == "action":
            accept_step.accept(environ, inputs.key, inputs.comment, inputs.writes_status)
        return 0
    if event.name == "push" and inputs.publisher == "service":
        _have_uploaded(handoff.scan, inputs, event, environ, "required")  # For its history.
    if inputs.mode == "start" or event.name == "push":
        return 0
    if inputs.mode == "publish":
        return _exit_code(inputs.fail_job, _publish_upload(inputs, event, environ))
    if handoff.result.exists():
        set_outputs(environ, result=handoff.result)
    if inputs.mode == "build" or inputs.publisher == "service":
        if not handoff.result.exists() and (problem := handoff.problem()):
            handoff.result.write_bytes(documents.encode(_carrying(problem)))
        _have_uploaded(handoff.result, inputs, event, environ, "required")
        return _summarize(handoff, inputs, event, environ)
    return _publish_here(handoff, inputs, event, environ)


def _export_flags(handoff: Handoff, environ: Mapping[str, str]) -> None:
    """The step that tried the compiler ran `setup`, so it could not reach GITHUB_ENV."""
    if handoff.flags.exists():
        variables = stabilize.variables(handoff.flags.read_text(encoding="utf-8") or None, environ)
        with Path(environ["GITHUB_ENV"]).open("a", encoding="utf-8") as file:
            file.writelines(f"{name}={' '.join(value.split())}\n" for name, value in variables.items())


def _carrying(problem: str) -> Result:
    """Only a result reaches whoever writes the check, which would otherwise fail without the reason."""
    return judge(Comparison(head=Side("head", failure=Failure("unknown", problem)), pairs=[]), Policy())


def _publish_upload(inputs: Inputs, event: Event, environ: Mapping[str, str]) -> Sequence[Published]:
    if inputs.publisher == "service":
        return []
    if event.workflow_run:
        return step.publish_run(environ, inputs.key, inputs.comment, inputs.writes_status)
    return [step.publish_artifact(environ, inputs.key, inputs.comment, inputs.writes_status)]


def _publish_here(handoff: Handoff, inputs: Inputs, event: Event, environ: Mapping[str, str]) -> int:
    published = None
    try:
        missing = handoff.why_no_result()
        published = step.publish(environ, handoff.result, inputs.key, inputs.comment, inputs.writes_status, missing)
        return _exit_code(inputs.fail_job, [published])
    except Forbidden as error:
        job.log("error", str(error))
        return EXIT_CODES[_news(handoff, inputs, event, environ).verdict] if inputs.fail_job != "never" else 0
    finally:
        if not (published and published.check_url):
            _have_uploaded(handoff.result, inputs, event, environ, "optional")


def _summarize(handoff: Handoff, inputs: Inputs, event: Event, environ: Mapping[str, str]) -> int:
    told = _news(handoff, inputs, event, environ)
    if inputs.fail_job == "always" or (inputs.fail_job == "auto" and inputs.publisher == "action"):
        job.write(environ, told)
        return EXIT_CODES[told.verdict]
    # Whoever publishes this marks the lines.
    job.write(environ, structs.replace(told, annotations=()))
    return 0


def _news(handoff: Handoff, inputs: Inputs, event: Event, environ: Mapping[str, str]) -> News:
    links = links_of(environ, event)
    if not handoff.result.exists():
        return news.unmeasured(handoff.why_no_result(), links)
    result = news.read_result(handoff.result)
    if result.verdict == "fail" and inputs.publisher == "action" and environ.get("GITHUB_TOKEN"):
        links = Session.of(environ).links_for_a_result(event.target)
    return news.of_result(result, links)


def _have_uploaded(file: Path, inputs: Inputs, event: Event, environ: Mapping[str, str], need: str) -> None:
    if not file.exists():
        return
    folder = Path(environ["GITHUB_WORKSPACE"], _UPLOAD_ACTION)
    if folder.is_symlink() or folder.is_file():  # The pull request may have put anything there.
        folder.unlink()
    remove(folder)
    folder.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("upload.yml"), folder / "action.yml")
    set_outputs(environ, artifact=event.target.with_key(inputs.key).artifact_name, file=file, upload=need)


def _exit_code(fail_job: FailJob, published: Sequence[Published]) -> int:
    if fail_job == "never":
        return 0
    return max(
        (EXIT_CODES[each.news.verdict] if fail_job == "always" else each.exit_code for each in published), default=0
    )
