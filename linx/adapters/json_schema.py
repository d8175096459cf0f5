"""Holding a model's reply to a JSON Schema."""

import json
import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import jsonschema
from referencing import Registry
from referencing.exceptions import Unresolvable

from linx._util.text import title_of
from linx.adapters.system.files import read_text
from linx.domain.errors import AgentFailure, BadInput, FailureClass

SCHEMA_LIMIT = 2**20
_FENCED = re.compile(r"^```\w*\s*\n(.*?)^```", re.DOTALL | re.MULTILINE)


class JsonSchema:
    """A ReplySchema, from a mapping or a JSON file. A wrong one raises BadInput."""

    def __init__(self, source: Mapping[str, Any] | str | PathLike[str]) -> None:
        self._name = "The schema" if isinstance(source, Mapping) else str(source)
        try:
            if isinstance(source, Mapping):
                document = json.loads(json.dumps(dict(source)))
            else:
                document = json.loads(read_text(Path(source).expanduser(), limit=SCHEMA_LIMIT))
            if not isinstance(document, dict):
                raise ValueError("its top level is not an object")
            validator = jsonschema.validators.validator_for(document)
            validator.check_schema(document)
        except jsonschema.SchemaError as error:
            raise self._invalid(f"at {error.json_path}, {error.message}") from error
        except (ValueError, TypeError, RecursionError) as error:
            raise self._invalid(str(error)) from error
        self.document: Mapping[str, Any] = document
        # With an empty registry, a `$ref` to a URL is never fetched.
        self._validator = validator(document, registry=Registry())

    def fitting_json(self, reply: str) -> str:
        fenced = _FENCED.findall(reply)
        text = (fenced[0] if len(fenced) == 1 else reply).strip()
        try:
            data = json.loads(text, parse_constant=_refuse_constant)
            error = jsonschema.exceptions.best_match(self._validator.iter_errors(data))
        except Unresolvable as unresolved:
            raise self._invalid(f"its $ref {unresolved.ref} is not in the file") from unresolved
        except RecursionError as endless:
            raise _validation_error("it or the schema's $ref is nested without end") from endless
        except ValueError as not_json:
            raise _validation_error(f"it is not JSON: {title_of(reply, 120)}") from not_json
        if error is not None:
            raise _validation_error(f"at {error.json_path}, {title_of(error.message, 300)}")
        return text

    def _invalid(self, why: str) -> BadInput:
        return BadInput(f"{self._name} is not a JSON Schema: {title_of(why, 300)}. Correct it.")


def _refuse_constant(name: str) -> None:
    raise ValueError(name)


def _validation_error(why: str) -> AgentFailure:
    return AgentFailure(
        f"The reply does not fit the schema ({why}). Ask again, or pick another model.",
        FailureClass.UNKNOWN,
    )
