"""Holds requests against GitHub's published description of its API, where scripts/install-github-schemas put it."""

import json
import re
from functools import cache
from pathlib import Path

FILE = Path(__file__).parents[3] / ".tools/github-schemas.json"


def violation(request):
    """What is wrong with a request, or None. Without the description, nothing is."""
    if not FILE.exists() or "/repos/" not in request.path:
        return None
    operation = _operation(request.method, _shape(request.url_rule.rule[request.url_rule.rule.index("/repos/") :]))
    if operation is None:
        return "GitHub has no such operation."
    parameters, validator = operation
    if unknown := set(request.args) - parameters:
        return f"Unknown parameters: {sorted(unknown)}."
    problem = next(validator.iter_errors(request.get_json(silent=True)), None) if validator else None
    return problem and f"{problem.json_path}: {problem.message[-200:]}"


def _shape(path):
    return re.sub(r"<[^>]*>|\{[^}]*\}", "*", path)


@cache
def _description():
    return {_shape(path): methods for path, methods in json.loads(FILE.read_text()).items()}


@cache
def _operation(method, shape):
    from openapi_schema_validator import OAS30Validator

    operation = _description().get(shape, {}).get(method.lower())
    return operation and (set(operation["query"]), operation["body"] and OAS30Validator(operation["body"]))
