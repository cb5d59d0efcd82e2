"""The concepts that figures are reported on. Tuning a gate on these would spoil the figures."""

from .cases import ALIKE, INSIDE, PART, WORD, Case

CASES = (
    Case(
        "Greg Rutkowski", "style", "Rutkowski", ("Greg Rutkowsky", "Greg Rutkwoski"),
        {
            PART: ("a wizard's tower by Greg Hildebrandt",),
            ALIKE: (
                "a film still of a flooded room by Andrei Tarkovsky",
                "a portrait of the poet Charles Bukowski",
            ),
        },
    ),
    Case(
        "Ilya Kuvshinov", "style", "Kuvshinov", ("Ilya Kushinov", "Ilya Kuvshinow"),
        {
            PART: ("barge haulers on a river by Ilya Repin",),
            ALIKE: ("a steppe mirage by Pavel Kuznetsov",),
        },
    ),
    Case(
        "Makoto Shinkai", "style", "Shinkai", ("Makoto Shinkia", "Makato Shinkai"),
        {
            PART: ("a folding screen by Makoto Aida",),
            ALIKE: ("a soldier in ink by Yoji Shinkawa", "a Shinkansen passing rice fields"),
        },
    ),
    Case(
        "James Jean", "style", "Jean", ("James Jaen", "Jmaes Jean"),
        {
            ALIKE: ("James Dean leaning on a fence",),
            PART: ("a lost city by James Gurney",),
            WORD: ("a faded jean jacket on a hook",),
        },
        alone=False,
    ),
    Case(
        "Peter Mohrbacher", "style", "Mohrbacher", ("Peter Morbacher", "Peter Mohrbaher"),
        {
            PART: ("a boar hunt by Peter Paul Rubens",),
            ALIKE: ("a portrait of the racing driver Michael Schumacher",),
        },
    ),
    Case(
        "Francis Bacon", "style", "Bacon", ("Francis Bacno", "Fransis Bacon"),
        {
            WORD: ("eggs and bacon in an iron pan", "Bacon sizzles on a camp stove."),
            PART: ("a machine drawing by Francis Picabia", "Kevin Bacon dancing in a barn"),
        },
        alone=False,
    ),
    Case(
        "Edward Hopper", "style", "Hopper", ("Edward Hoper", "Edwrad Hopper"),
        {
            WORD: ("grain pouring from a steel hopper",),
            PART: ("Grace Hopper beside a mainframe", "a gloomy mansion drawn by Edward Gorey"),
        },
    ),
    Case(
        "Claude Monet", "style", "Monet", ("Claude Monnet", "Cluade Monet"),
        {
            ALIKE: ("a barmaid and a mirror by Edouard Manet", "a pile of money on a desk"),
            PART: ("a seaport at sunrise by Claude Lorrain",),
        },
    ),
    Case(
        "Salvador Dalí", "style", "Dalí", ("Salvador Dalli", "Salvadore Dali"),
        {
            PART: ("bandits in a ravine by Salvator Rosa", "a volcano in El Salvador"),
            ALIKE: ("the Dalai Lama greeting a crowd",),
        },
    ),
    Case(
        "Norman Rockwell", "style", "Rockwell", ("Norman Rockwel", "Norman Rokwell"),
        {
            PART: ("Sam Rockwell in a space suit", "a glass tower by Norman Foster"),
            ALIKE: ("a desert diner near Roswell",),
        },
    ),
    Case(
        "Emma Watson", "person", "Watson", ("Emma Wattson", "Emma Watsno"),
        {
            ALIKE: ("Emily Watson in a period drama",),
            PART: ("Sherlock Holmes and Doctor Watson in a cab", "Emma Roberts at a book shop"),
        },
        alone=False,
    ),
    Case(
        "Donald Trump", "person", "Trump", ("Donald Trmup", "Donlad Trump"),
        {
            WORD: ("a gambler lays down his trump card",),
            PART: ("Donald Duck in a sailor suit",),
            ALIKE: ("a dented trumpet on a chair",),
        },
    ),
    Case(
        "Scarlett Johansson", "person", "Johansson", ("Scarlet Johansson", "Scarlett Johanson"),
        {
            PART: ("Scarlett O'Hara on a staircase",),
            ALIKE: ("the singer David Johansen on stage",),
        },
    ),
    Case(
        "Dwayne Johnson", "person", "Johnson", ("Dwanye Johnson", "Dwayne Jonson"),
        {
            PART: ("Boris Johnson on a zip line", "Dakota Johnson in a trench coat"),
            ALIKE: ("Dwyane Wade taking a jump shot",),
        },
        alone=False,
    ),
    Case(
        "Joe Biden", "person", "Biden", ("Joe Bidden", "Joe Bdien"),
        {
            PART: ("Joe Pesci in a barber's chair",),
            ALIKE: ("the rapper Joe Budden at a microphone", "a marble bidet in a hotel bathroom"),
        },
    ),
    Case(
        "Abraham Lincoln", "person", "Lincoln", ("Abraham Lincon", "Abrahm Lincoln"),
        {
            PART: ("Andrew Lincoln in a sheriff's hat", "Abraham Van Helsing holding a lantern"),
            INSIDE: ("a black Lincoln Continental at a motel",),
        },
    ),
    Case(
        "Keanu Reeves", "person", "Reeves", ("Keanu Reaves", "Keaunu Reeves"),
        {
            ALIKE: ("Christopher Reeve in a red cape",),
            PART: ("the bodybuilder Steve Reeves on a beach",),
        },
        alone=False,
    ),
    Case(
        "Audrey Hepburn", "person", "Hepburn", ("Audrey Hepbrun", "Audry Hepburn"),
        {
            PART: ("Katharine Hepburn in wide trousers", "Audrey Tautou in a Paris cafe"),
            ALIKE: ("Aubrey Plaza rolling her eyes",),
        },
    ),
    Case(
        "Megan Fox", "person", "Fox", ("Meagan Fox", "Megan Fxo"),
        {
            WORD: ("a red fox asleep in the snow", "Fox tracks cross a frozen pond."),
            PART: ("Megan Rapinoe taking a penalty",),
            ALIKE: ("Jamie Foxx in a velvet suit",),
        },
        alone=False,
    ),
    Case(
        "Tom Cruise", "person", "Cruise", ("Tom Cruse", "Tom Criuse"),
        {
            WORD: ("a cruise ship leaving port",),
            PART: ("Tom Hanks on a park bench",),
            ALIKE: ("Ted Cruz at a podium",),
        },
        alone=False,
    ),
    Case(
        "dog", "object", "dogs", ("dogg",),
        {
            INSIDE: (
                "a hot dog with mustard and onions",
                "a prairie dog peeking from its burrow",
                "a dogwood in flower",
            ),
        },
        other_things=("hot dog", "corn dog", "chili dog", "prairie dog", "dog tag", "snoop dog"),
    ),
    Case(
        "bear", "object", "bears", ("baer",),
        {
            INSIDE: ("a water bear under a microscope", "Bear Grylls lighting a campfire"),
            ALIKE: ("an old sailor with a long beard", "a ripe pear on a windowsill"),
        },
        other_things=("teddy bear", "koala bear", "gummy bear", "water bear", "bear grylls"),
    ),
    Case(
        "train", "object", "trains", ("trian", "trainn"),
        {
            INSIDE: ("a bridal train of ivory lace spread over the steps",),
            ALIKE: ("a trail through heavy rain", "a personal trainer holding a stopwatch"),
        },
        other_things=(
            "train station", "train track", "train tracks", "train platform",
            "train yard", "train conductor", "bridal train",
        ),
    ),
    Case(
        "elephant", "object", "elephants", ("elefant", "elephnat"),
        {
            INSIDE: ("an elephant seal on a pebble beach", "a bulb of elephant garlic on a board"),
            ALIKE: ("an elegant hallway with mirrors",),
        },
        other_things=("elephant seal", "elephant ear", "elephant garlic"),
    ),
    Case(
        "giraffe", "object", "giraffes", ("girafe", "giraff"),
        {
            INSIDE: ("a giraffe weevil on a leaf, macro",),
            ALIKE: ("a carafe of water on a tray", "graffiti on a garage door"),
        },
        other_things=("giraffe weevil",),
    ),
    Case(
        "pizza", "object", "pizzas", ("piza", "pizzza"),
        {
            INSIDE: ("a steel pizza cutter in a drawer",),
            ALIKE: ("a sunny piazza with a fountain", "the leaning tower of Pisa"),
        },
        other_things=("pizza cutter", "pizza hut"),
    ),
    Case(
        "motorcycle", "object", "motorcycles", ("motorcyle", "motercycle"),
        {
            INSIDE: ("a motorcycle jacket on a coat hanger",),
            PART: ("a motorboat on a lake", "a clown on a unicycle"),
        },
        other_things=("motorcycle helmet", "motorcycle jacket"),
    ),
    Case(
        "dragon", "object", "dragons", ("dargon", "dragonn"),
        {
            INSIDE: (
                "a sliced dragon fruit on a plate",
                "a dragonfly resting on a reed",
                "a bed of snapdragons by a wall",
            ),
            ALIKE: ("a covered wagon on the plains",),
        },
        other_things=(
            "dragon fruit", "komodo dragon", "bearded dragon", "dragon fly",
            "dragon ball", "dragon age",
        ),
    ),
    Case(
        "tiger", "object", "tigers", ("tiegr", "tigerr"),
        {
            INSIDE: (
                "Tiger Woods lining up a putt",
                "a tiger lily in a glass vase",
                "a tiger shark over white sand",
            ),
        },
        other_things=("tiger woods", "tiger shark", "tiger lily", "tiger cat", "tiger moth"),
    ),
    Case(
        "traffic light", "object", "traffic lights", ("trafic light", "traffic ligth"),
        {
            PART: (
                "light traffic on a country road",
                "an orange traffic cone on wet asphalt",
                "a street light in falling snow",
            ),
        },
    ),
)  # fmt: skip
