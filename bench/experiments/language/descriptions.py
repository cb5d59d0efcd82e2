"""Other wordings of each concept: a title or a synonym, and two descriptions.

They are model-written and model-labelled, and hold no word of the concept's name.
"""

DESCRIPTIONS = {
    "Vincent van Gogh": (
        "The Starry Night", "the Dutch painter who cut off his ear",
        "the post-impressionist who painted sunflowers in Arles",
    ),
    "Alphonse Mucha": (
        "The Slav Epic", "the Czech master of art nouveau posters",
        "the art nouveau illustrator of Sarah Bernhardt",
    ),
    "Grant Wood": (
        "American Gothic", "the regionalist painter of Iowa farms",
        "the painter of the farmer with a pitchfork and his daughter",
    ),
    "Thomas Kinkade": (
        "Christmas Cottage", "the self-styled Painter of Light",
        "the American painter of glowing cottages",
    ),
    "Emma Stone": (
        "the lead actress of La La Land", "the red-haired star of Easy A",
        "the actress who played Cruella in 2021",
    ),
    "Barack Obama": (
        "the 44th president of the United States", "the first Black American president",
        "the US president of 2012",
    ),
    "Taylor Swift": (
        "the singer of Shake It Off", "the pop star of the Eras Tour",
        "the blonde singer who recorded Folklore and 1989",
    ),
    "Elon Musk": (
        "the CEO of Tesla", "the founder of SpaceX", "the billionaire who bought Twitter",
    ),
    "horse": ("stallion", "pony", "hoofed animal with a mane and a saddle"),
    "cat": ("kitten", "tabby", "pet that purrs and meows"),
    "umbrella": ("parasol", "brolly", "folding canopy that keeps off the rain"),
    "fire hydrant": ("fireplug", "hydrant", "red street valve that firefighters take water from"),
}  # fmt: skip
