"""The arguments of each tool. A model's docstring is the tool's description, which the assistant reads."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ir_engine.errors import UsageError

DocumentId = Annotated[str, Field(description="The `id` of a result.", coerce_numbers_to_str=True)]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @classmethod
    def parse_values(cls, values: dict[str, Any]) -> Arguments:
        """Validate the arguments of a call. Null selects the default. Raises UsageError."""
        try:
            return cls.model_validate({name: value for name, value in values.items() if value is not None})
        except ValidationError as error:
            messages = {}
            for detail in error.errors():
                name = str(detail["loc"][0])
                if field := cls.model_fields.get(name):
                    messages[name] = f"`{name}`: {detail['msg']}. {field.description}"
                else:
                    messages[name] = f"Unknown argument `{name}`. Arguments: {', '.join(cls.model_fields) or 'none'}."
            raise UsageError("\n".join(messages.values())) from None

    @classmethod
    def get_input_schema(cls) -> dict[str, Any]:
        """Return the JSON Schema without titles and null alternatives, which only use up the assistant's context."""
        schema = cls.model_json_schema()
        for parameter in schema["properties"].values():
            del parameter["title"]
            if parameter.get("default", 0) is None:
                del parameter["default"]
                parameter.update(parameter.pop("anyOf")[0])
        return {key: value for key, value in schema.items() if key not in ("title", "description")}


class SearchArguments(Arguments):
    """Search the user's documents, and return the best passages, best first. Cite a passage by its title, heading,
    page or line, and url. To read on from one, pass its `id` and `start` to get_document. For more results, raise `k`
    and `max_words`. A `confidence` below 0.5 means that the passage is probably not about the query."""

    query: str = Field(
        description='A question or keywords. Optional syntax: "exact phrase", +required, -excluded, AND, OR, prefix*, '
        "title:word, path:docs/api, FIELD:value, FIELD:>=2020, FIELD:[2018 TO 2020]."
    )
    k: int = Field(8, ge=1, le=50, description="The maximum number of passages.")
    max_words: int = Field(
        1000, ge=1, le=10_000, description="The word budget. Passages are trimmed to their best sentences to fit."
    )
    where: dict[str, Any] | None = Field(
        None, description='Exact filters, as {"field": value or [values]}. describe_index lists the fields.'
    )
    syntax: bool | None = Field(None, description="False searches the query as plain words, as for an error message.")
    min_confidence: float = Field(0, ge=0, le=1, description="Omit passages with a lower confidence.")


class GetDocumentArguments(Arguments):
    """Read a document's text: from the beginning, from a passage (`start`, optionally `end`), one `page`, or a range
    of `lines`. If the text is cut at `max_characters`, `next` holds the arguments that continue it."""

    id: DocumentId
    start: int | None = Field(None, ge=0, description="A character offset, such as the `start` of a passage.")
    end: int | None = Field(None, ge=0, description="The character offset at which to stop.")
    page: int | None = Field(None, ge=1, description="A page number, from 1.")
    lines: str | None = Field(
        None,
        pattern=r"^[0-9]{1,12}(-[0-9]{1,12})?$",
        coerce_numbers_to_str=True,
        description='An inclusive range of lines of the file, such as "40-80".',
    )
    offset: int = Field(0, ge=0, description="The number of characters of the selected text to skip.")
    max_characters: int = Field(8000, ge=1, le=50_000, description="The maximum length of the text.")


class FindSimilarArguments(Arguments):
    """List the documents that are most similar to one document, each with a snippet."""

    id: DocumentId
    k: int = Field(8, ge=1, le=50, description="The maximum number of documents.")
    offset: int = Field(0, ge=0, le=10_000, description="The number of documents to skip.")


class DescribeIndexArguments(Arguments):
    """Describe what can be searched: the sources, the subjects, and the fields to filter by, with their common
    values."""
