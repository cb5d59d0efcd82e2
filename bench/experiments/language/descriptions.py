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
    "Greg Rutkowski": (
        "Secret Pass", "the Polish illustrator of epic fantasy scenes",
        "the digital fantasy painter who is most popular on ArtStation",
    ),
    "Ilya Kuvshinov": (
        "The Wonderland", "the Russian illustrator of anime girls who lives in Tokyo",
        "the character designer of Ghost in the Shell SAC 2045",
    ),
    "Makoto Shinkai": (
        "Weathering with You", "the anime director of Your Name",
        "the Japanese animator of glowing skies and trains",
    ),
    "James Jean": (
        "Fables", "the Taiwanese American cover artist of Fables",
        "the painter of the poster for The Shape of Water",
    ),
    "Peter Mohrbacher": (
        "Angelarium", "the fantasy painter of surreal angels",
        "the Magic the Gathering artist who created Angelarium",
    ),
    "Francis Bacon": (
        "Three Studies for Figures at the Base of a Crucifixion",
        "the painter of the screaming popes", "the Irish-born painter of distorted triptychs",
    ),
    "Edward Hopper": (
        "Nighthawks", "the American realist of lonely diners",
        "the painter of American urban solitude",
    ),
    "Claude Monet": (
        "Water Lilies", "the French impressionist of Giverny",
        "the painter of lily ponds and haystacks",
    ),
    "Salvador Dalí": (
        "The Persistence of Memory", "the Spanish surrealist of melting clocks",
        "the Catalan painter with a waxed moustache",
    ),
    "Norman Rockwell": (
        "Freedom from Want", "the cover illustrator of The Saturday Evening Post",
        "the painter of sentimental small-town America",
    ),
    "Emma Watson": (
        "Hermione Granger", "the actress who played Hermione",
        "the English star of Beauty and the Beast from 2017",
    ),
    "Donald Trump": (
        "the 45th president of the United States", "the host of The Apprentice",
        "the president who owns Mar-a-Lago",
    ),
    "Scarlett Johansson": (
        "Natasha Romanoff", "the actress who played Black Widow",
        "the lead actress of Lost in Translation",
    ),
    "Dwayne Johnson": (
        "The Rock", "the bald wrestler who starred in Jumanji", "the actor who played Black Adam",
    ),
    "Joe Biden": (
        "the 46th president of the United States", "the vice president under Obama",
        "the US president of 2022",
    ),
    "Abraham Lincoln": (
        "Honest Abe", "the 16th president of the United States",
        "the president who gave the Gettysburg Address",
    ),
    "Keanu Reeves": (
        "John Wick", "the actor who played Neo in The Matrix", "the Canadian star of Speed",
    ),
    "Audrey Hepburn": (
        "Holly Golightly", "the star of Breakfast at Tiffany's",
        "the lead actress of Roman Holiday",
    ),
    "Megan Fox": (
        "Mikaela Banes", "the lead actress of the first Transformers film",
        "the star of Jennifer's Body",
    ),
    "Tom Cruise": (
        "Ethan Hunt", "the star of Top Gun", "the lead actor of Mission Impossible",
    ),
    "dog": ("puppy", "golden retriever", "pet that barks and wags its tail"),
    "bear": ("grizzly", "bruin", "big furry animal that hibernates and eats honey"),
    "train": ("locomotive", "railway express", "line of carriages on rails"),
    "elephant": ("pachyderm", "tusker", "huge grey animal with a trunk"),
    "giraffe": ("camelopard", "tallest animal of the savanna", "spotted animal with a long neck"),
    "pizza": ("margherita", "pepperoni slice", "round flatbread with tomato and mozzarella"),
    "motorcycle": ("motorbike", "Harley-Davidson", "two-wheeled vehicle with an engine"),
    "dragon": ("wyvern", "wyrm", "winged reptile that breathes fire"),
    "tiger": ("tigress", "Bengal big cat", "large orange cat with black stripes"),
    "traffic light": ("stoplight", "road signal", "red, amber and green lamps at a junction"),
}  # fmt: skip
