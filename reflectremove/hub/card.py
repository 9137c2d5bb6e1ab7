"""The model card: what someone needs to know before using a set of weights."""

from dataclasses import replace

from .._utils.configs import checked

_UNSTATED = "Not stated."


@checked
class ModelCard:
    """Markdown for each section of a saved model's `README.md`."""

    summary: str = ""
    data: str = _UNSTATED
    licence: str = _UNSTATED
    recipe: str = _UNSTATED
    scores: str = "Not measured."
    limits: str = _UNSTATED
    licence_id: str = "other"  # the Hub's identifier, such as "mit"

    def without(self, old: ModelCard) -> ModelCard:
        """For weights trained on from those that `old` describes: only its terms still hold."""
        names = [
            n for n in vars(self) if "licence" not in n and getattr(self, n) == getattr(old, n)
        ]
        return replace(self, **{name: getattr(ModelCard(), name) for name in names})

    def markdown(self, architecture: str) -> str:
        """The card, with the header that the Hub reads."""
        from huggingface_hub import ModelCardData

        data = ModelCardData(
            library_name="reflectremove",
            license=self.licence_id,
            pipeline_tag="image-to-image",
            tags=[architecture],
        )
        header = f"---\n{data.to_yaml()}\n---"
        usage = (
            "Load it with `reflectremove.from_pretrained` and run it with `reflectremove.restore`."
        )
        sections = [
            f"## {name.title()}\n\n{getattr(self, name).strip()}"
            for name in ("data", "licence", "recipe", "scores", "limits")
        ]
        parts = [header, f"# {architecture.upper()}", self.summary, usage, *sections]
        return "\n\n".join(filter(None, parts)) + "\n"
