"""What each of a fit's inputs is for, in the words that every host shows."""

HELP = {
    "concepts": 'Commas or line breaks separate concepts. Put "quotes" around a name with a comma '
    "in it, and | between other names of one concept.",
    "kind": "What the concepts are. A watermark is an object. explicit needs no concepts typed.",
    "templates": "Prompts to fit on, one a line, with {} for the concept.",
    "example_prompts": "Your own prompts, one a line. No {} is needed.",
    "pool": "Names from which the concept's look-alikes are chosen.",
    "keep": "Concepts that must survive.",
    "replace_with": "What to draw in the concept's place.",
    "steps": "Sampling steps for each picture. 0 means 4 for paired and distilled, 6 for the "
    "check, 8 for siever and 50 for gloce.",
    "cfg": "Guidance while fitting. 0 means the model family's usual value.",
    "fit_seed": "Another number fits on other pictures.",
    "pictures": "Pictures to fit on. 0 means 8 for paired, 24 for distilled and 200 pairs for "
    "siever. For gloce, those of each look-alike: 3 (8 for explicit), or one for each of your "
    "prompts if more.",
    "refit": "Fit again when the LoRAs have changed, instead of reusing a file that passed its "
    "check with other LoRAs.",
    "calibrate": "For siever: as auto does, raise the noise until the concept is negated, search "
    "for lambda, and give a verdict.",
}
