"""Model-written words that draw nothing, to surround the world's names in training captions."""

from __future__ import annotations


def _items(text: str) -> tuple[str, ...]:
    return tuple(" ".join(item.split()) for item in text.split(","))


OTHER_ARTISTS = _items(
    """Artgerm, WLOP, Ilya Kuvshinov, James Jean, Peter Mohrbacher, Lois van Baarle, Craig Mullins,
    Rhads, Tom Bagshaw, Loish, Studio Ghibli, Beeple, Moebius, Ross Tran, Ruan Jia, Marc Simonetti,
    Jesper Ejsing, Victo Ngai, Donato Giancola, Charlie Bowater, Dan Mumford, Ayami Kojima,
    Syd Mead, Norman Rockwell, Ferdinand Knab, Karol Bak, Frank Frazetta, Greg Hildebrandt,
    Boris Vallejo, Raphael, Simon Stalenhag, Gil Elvgren, Wayne Barlowe, Jeremy Mann, Rossdraws,
    Katsuhiro Otomo, John Harris, Mark Ryden, Lisa Frank, Yoshitaka Amano, James Gurney,
    Andreas Rocha, Akihiko Yoshida, Francis Bacon, Alena Aenami, Ernst Haeckel, Bob Ross, Rembrandt,
    Caravaggio, Johannes Vermeer, Leonardo da Vinci, Michelangelo, Henri Matisse, Paul Cezanne,
    Paul Gauguin, Edgar Degas, Renoir, Camille Pissarro, Edvard Munch, Egon Schiele, Frida Kahlo,
    Andy Warhol, Jackson Pollock, Wassily Kandinsky, Paul Klee, Joan Miro, Max Ernst, Marc Chagall,
    Piet Mondrian, Mark Rothko, Banksy, Basquiat, Keith Haring, Gustave Dore, Gustave Courbet,
    Gustave Moreau, Claude Lorrain, Edouard Vuillard, Thomas Cole, Thomas Moran, Edward Gorey,
    Edward Burne-Jones, Vincent Di Fate, Jan van Eyck, Anthony van Dyck, Greg Tocchini,
    Rene Lalique, Salvator Rosa, Hiroshige, Hayao Miyazaki, Satoshi Kon, Junji Ito, Makoto Aida,
    H. R. Giger, Hieronymus Bosch, Albert Bierstadt, Caspar David Friedrich, William Turner,
    John Singer Sargent, William-Adolphe Bouguereau, J. C. Leyendecker, Gaston Bussiere, Sakimichan,
    Krenz Cushart, Magali Villeneuve, Jakub Rozalski, Ivan Shishkin, Ivan Aivazovsky, Jacek Yerka,
    Dariusz Zawadzki, Alex Grey, Alex Ross, Gerald Brom, Sachin Teng, Fenghua Zhong,
    Annie Leibovitz, Ansel Adams, Steve McCurry, Wes Anderson, Tim Burton, Zaha Hadid, Pixar,
    Kelly McKernan, Tyler Edlin, Kilian Eng, Anna Dittmann, Audrey Kawasaki, Francisco Goya,
    El Greco, Titian, Sandro Botticelli, Albrecht Durer, Georgia O'Keeffe, David Hockney,
    Arthur Rackham, Maxfield Parrish, Ralph McQuarrie, Mike Mignola, Stanley Lau, Edmund Leighton,
    Andrei Riabovitchev, Takato Yamamoto, Yoji Shinkawa, Noah Bradley, Raphael Lacoste"""
)

TAGS = _items(
    """highly detailed, intricate, elegant, digital painting, artstation, concept art, smooth,
    sharp focus, illustration, trending on artstation, 8 k, 4 k, 8k, 4k, hd, octane render,
    unreal engine 5, cinematic lighting, volumetric lighting, dramatic lighting, masterpiece,
    fantasy, sci - fi, cyberpunk, steampunk, photorealistic, hyperrealistic, ultra realistic,
    oil on canvas, oil painting, watercolor, matte painting, digital art, anime, manga, pixiv,
    cgsociety, deviantart, behance, award winning, beautiful, epic, vibrant colors, muted colors,
    golden hour, soft light, studio lighting, rim light, global illumination, ray tracing, bokeh,
    depth of field, 3 5 mm, 85mm lens, film grain, wide angle, close up, full body, symmetrical,
    symmetry, d & d, character design, dark, moody, atmospheric, foggy, ethereal, gothic, baroque,
    art nouveau, art deco, surrealism, impressionism, realism, renaissance, minimalist, abstract,
    line art, pencil sketch, ink, pastel, neon, vaporwave, synthwave, isometric, low poly,
    3 d render, pixel art, poster, album cover, comic book, key visual, wallpaper, high quality,
    best quality, high resolution, high contrast, black and white, colorful, ornate, fine details,
    dynamic pose, perfect face, long hair, blue eyes, glowing, mystical, horror, dystopian,
    post apocalyptic, photography, movie still, vintage, retro, 1 9 2 0 s, cute, dreamy,
    rule of thirds, at night, at sunset, in the rain, magic, dark fantasy, thick brush strokes,
    gold, red and blue, cel shaded, extremely detailed, centered, realistic shading, professional,
    stunning, majestic, mysterious"""
)

SUBJECTS = _items(
    """woman, man, girl, boy, child, old man, princess, queen, king, knight, wizard, witch, warrior,
    elf, goddess, angel, demon, vampire, samurai, pirate, soldier, dancer, detective, monk, alien,
    monster, skull, ghost, mermaid, fairy, wolf, fox, bear, lion, tiger, owl, raven, bird, fish,
    frog, rabbit, cow, sheep, deer, giraffe, elephant, monkey, snake, butterfly, tree, flower,
    mushroom, forest, mountain, river, lake, ocean, desert, island, garden, valley, city, village,
    street, house, cabin, tower, bridge, temple, library, kitchen, bedroom, market, factory,
    landscape, spaceship, planet, moon, galaxy, ship, boat, train, bicycle, airplane, sword, helmet,
    crown, guitar, chair, table, lamp, book, bottle, vase, apple, pizza, cake, cup of coffee,
    teddy bear, face, statue, crowd, family, actor, president, superhero, clown, waterfall, storm,
    portal"""
)

ADJECTIVES = _items(
    """beautiful, young, old, ancient, giant, tiny, cute, happy, sad, lonely, futuristic, medieval,
    red, blue, green, white, black, golden, glowing, dark, elegant, abandoned, magical, huge, small,
    detailed, realistic, Japanese, French, American, Spanish, wooden, glass, mechanical, evil"""
)

PLACES = _items(
    """in a forest, on a hill, in the city at night, on the beach, under the stars, in the snow,
    in a field of flowers, by the sea, on a busy street, in space, in a dark room, at dawn,
    wearing a hat, with long flowing hair, looking at the camera, standing in the fog, on the grass,
    surrounded by clouds, made of crystal, holding a lantern, sitting on a bench, in the water,
    in front of a window, next to a fence, that is lying on the floor, with intricate armor"""
)
