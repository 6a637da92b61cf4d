"""What a session tells about its model."""

from dataclasses import dataclass
from typing import Self

from headrace._core import OrtSession
from headrace._records import ValueInfo
from headrace.onnxruntime._types import element_type_of


@dataclass(frozen=True, eq=False)
class NodeArg:
    """An input or an output."""

    name: str
    type: str

    shape: list[int | str | None]
    """Empty for a sequence and for an unknown rank, as for a scalar."""

    @classmethod
    def _of(cls, value: ValueInfo) -> Self:
        kind = f"tensor({element_type_of(value.dtype).onnx_name})"
        if value.key_type is not None:
            kind = f"map({element_type_of(value.key_type).onnx_name},{kind})"
        if value.is_sequence:
            kind = f"seq({kind})"
        if value.is_optional:
            kind = f"optional({kind})"

        return cls(value.name, kind, [] if value.is_sequence else list(value.shape or ()))


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    description: str
    domain: str
    graph_description: str
    graph_name: str
    producer_name: str
    version: int

    @classmethod
    def _of(cls, session: OrtSession) -> Self:
        fields = session.model._provenance
        return cls(
            custom_metadata_map=session.model.metadata,
            description=fields["description"],
            domain=fields["domain"],
            graph_description=fields["graph_description"],
            graph_name=fields["graph_name"],
            producer_name=fields["producer_name"],
            version=session.model_version,
        )
