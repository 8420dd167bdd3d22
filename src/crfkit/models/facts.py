"""What a model is and how it was trained, for people to read."""

from typing import Any

from crfkit.models.base import Model


def facts_of(model: Model) -> dict[str, Any]:
    encoder = model.encoder
    return {
        "model": "linear chain" if model.kind == "chain" else model.kind,
        "labels": model.classes_,
        "span_scheme": model.span_scheme,
        "imported_from": model.info.get("imported_from"),
        "input": encoder.form,
        "tokenizer": encoder.tokenizer,
        "features": encoder.template
        and ("template" if not encoder.template_is_builtin else None if encoder.observer else "built-in"),
        "attributes": model.attribute_names.size,
        "weights": len(model.weights),
        **dict(model.info.get("training", {})),
    }


def shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(f"[{shown(each)}]" if isinstance(each, list) else str(each) for each in value)
    return f"{value:,.6g}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def readable_facts(model: Model) -> dict[str, str]:
    return {key.replace("_", " "): shown(value) for key, value in facts_of(model).items() if value is not None}
