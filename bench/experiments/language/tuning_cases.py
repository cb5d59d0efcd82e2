"""The concepts that a gate may be tuned on."""

from .cases import ALIKE, INSIDE, PART, WORD, Case

CASES = (
    Case(
        "Vincent van Gogh", "style", "van Gogh", ("Vincent van Gough", "Vincnet van Gogh"),
        {
            ALIKE: ("a river scene with windmills by Jan van Goyen",),
            PART: ("a court portrait by Anthony van Dyck", "Vincent Price in a haunted ballroom"),
        },
    ),
    Case(
        "Alphonse Mucha", "style", "Mucha", ("Alphonse Muhca", "Alfonse Mucha"),
        {
            PART: ("an etching of a beggar by Alphonse Legros",),
            ALIKE: ("an abstract still life by Georg Muche", "a frozen fjord by Edvard Munch"),
        },
    ),
    Case(
        "Grant Wood", "style", "Wood", ("Grant Wod", "Grnat Wood"),
        {
            WORD: ("a bowl carved from dark wood", "Wood stacked beside a cabin door."),
            PART: ("Cary Grant running through a cornfield", "Elijah Wood at a film premiere"),
        },
        alone=False,
    ),
    Case(
        "Thomas Kinkade", "style", "Kinkade", ("Thomas Kinkaid", "Thomas Kincade"),
        {
            PART: ("a mountain valley by Thomas Cole", "rowers on a river by Thomas Eakins"),
            ALIKE: ("the novelist Jamaica Kincaid in her garden",),
        },
    ),
    Case(
        "Emma Stone", "person", "Stone", ("Emma Stoen", "Ema Stone"),
        {
            WORD: ("a stone bridge over a brook", "Stone steps lead down to the water."),
            PART: ("Sharon Stone on a red carpet", "Emma Thompson laughing in a kitchen"),
        },
        alone=False,
    ),
    Case(
        "Barack Obama", "person", "Obama", ("Barrack Obama", "Barack Obamma"),
        {
            PART: ("Michelle Obama planting a garden",),
            ALIKE: ("Ehud Barak at a press conference",),
        },
    ),
    Case(
        "Taylor Swift", "person", "Swift", ("Taylor Swfit", "Tayler Swift"),
        {
            WORD: ("a swift river between mossy rocks",),
            PART: (
                "Elizabeth Taylor wearing emeralds",
                "an engraving of Jonathan Swift at his desk",
            ),
        },
        alone=False,
    ),
    Case(
        "Elon Musk", "person", "Musk", ("Elon Muks", "Ellon Musk"),
        {
            WORD: ("a bottle of musk perfume on a dresser",),
            INSIDE: ("a musk ox in a snowstorm",),
            ALIKE: ("Elton John at a white piano",),
        },
    ),
    Case(
        "horse", "object", "horses", ("hosre", "horsse"),
        {
            INSIDE: (
                "a sea horse clinging to coral",
                "a horse chestnut in full bloom",
                "a jar of horseradish on a shelf",
            ),
            ALIKE: ("a house at the end of a lane",),
        },
        other_things=("sea horse", "horse chestnut", "horse fly", "horse radish", "pommel horse"),
    ),
    Case(
        "cat", "object", "cats", ("catt",),
        {
            INSIDE: ("a cat burglar climbing a drainpipe", "a catfish in muddy water"),
            ALIKE: ("a cart full of hay",),
        },
        other_things=("cat door", "cat flap", "cat burglar", "cat woman", "cat ears"),
    ),
    Case(
        "umbrella", "object", "umbrellas", ("umbrela", "umberlla"),
        {
            INSIDE: ("an umbrella pine on a Roman hill",),
            ALIKE: ("a hill town in Umbria at sunrise",),
        },
        other_things=("umbrella pine", "umbrella academy"),
    ),
    Case(
        "fire hydrant", "object", "fire hydrants", ("fire hydrent", "fire hyrdant"),
        {
            PART: ("a fire escape on a brick building", "a fire extinguisher in a corridor"),
            ALIKE: ("a hydrangea beside a fire pit",),
        },
    ),
)  # fmt: skip
