"""The entry point in Automatic1111 and Forge."""

from typing import Any

from modules import scripts

from concept_eraser.webui import accordion, extension, heatmaps, job, request, screening


class ConceptEraser(scripts.Script):
    def title(self) -> str:
        return accordion.TITLE

    def show(self, is_img2img: bool) -> Any:
        return scripts.AlwaysVisible

    def ui(self, is_img2img: bool) -> list[Any]:
        controls = accordion.build("img2img" if is_img2img else "txt2img")
        self.infotext_fields = accordion.paste_fields(controls)
        return list(controls)

    def before_process(self, p: Any, *values: Any, **_: Any) -> None:
        request.choose(p, values)  # For jobs that other scripts start before the first batch.

    def process_batch(self, p: Any, *values: Any, **_: Any) -> None:
        request.choose(p, values)
        job.guard(p)

    def postprocess_image(self, p: Any, picture: Any, *_: Any) -> None:
        picture.image = screening.screened(picture.image, p)
        heatmaps.draw_next(p, picture.image)

    def postprocess(self, p: Any, processed: Any, *_: Any) -> None:
        processed.images[:] = [screening.screened(image, p) for image in processed.images]
        heatmaps.add_to_results(p, processed)


extension.register()
