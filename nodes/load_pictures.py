"""Load Pictures."""

from __future__ import annotations

from comfy_api.latest import io

from ..concept_eraser.errors import EraserError
from ..concept_eraser.files.folders import stamp_of
from ..concept_eraser.files.pictures import as_tensor, read_pictures
from ..concept_eraser.hosts.comfyui import services
from ..concept_eraser.reports.sections import DOUBTFUL, Report, Section
from .picking import NONE
from .previews import reported
from .sockets import CATEGORY


class LoadPictures(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="ConceptEraserLoadPictures",
            display_name="Load Pictures",
            category=CATEGORY,
            description="Reads a folder of JPEG, PNG and WebP pictures of any size and shape, for "
            "Fit Eraser From Pictures. Drop pictures on it to make such a folder.",
            inputs=[
                io.Combo.Input(
                    "folder",
                    options=[NONE, *services.picture_folders()],
                    tooltip="A folder in ComfyUI's input folder.",
                )
            ],
            outputs=[io.Image.Output(display_name="pictures", is_output_list=True)],
        )

    @classmethod
    def validate_inputs(cls, folder: str | None) -> bool | str:
        return True  # Running it says what is wrong, where ComfyUI would only list the choices.

    @classmethod
    def fingerprint_inputs(cls, folder: str | None = None) -> str:
        path = services.picture_folders().get(str(folder))
        return str([(file.name, stamp_of(file)) for file in sorted(path.iterdir())] if path else [])

    @classmethod
    def execute(cls, folder: str) -> io.NodeOutput:
        if not (path := services.picture_folders().get(folder)):
            raise EraserError(
                "There are no pictures yet. Drop yours on Load Pictures."
                if folder == NONE
                else f"There is no folder '{folder}' in ComfyUI's input folder. Pick another."
            )
        pictures = read_pictures(path, fewest=1)
        services.log(pictures.notes)
        count = f"{len(pictures.images)} picture{'s' * (len(pictures.images) > 1)}"
        report = Report([Section(count), *(Section(n, tone=DOUBTFUL) for n in pictures.notes)])
        batches = [as_tensor(image)[None] for image in pictures.images]
        return io.NodeOutput(batches, ui=reported(cls, report))
