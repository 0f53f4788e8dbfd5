"""The small world that the demo's language model learns: stories, facts and conversations."""

import random
import string

Turn = tuple[str, str]

ANIMALS = ["fox", "cat", "dog", "rabbit", "bear", "mouse", "frog", "crow", "goat", "turtle"]
TRAITS = ["small", "brave", "quiet", "clever", "sleepy", "happy", "curious", "young"]
HOMES = ["by the river", "in the forest", "on a hill", "near the sea", "under a bridge"]
THINGS = ["key", "boat", "lamp", "book", "hat", "drum", "kite", "map"]
COLOURS = ["red", "blue", "green", "golden", "white", "silver"]
TIMES = ["One morning", "One night", "One rainy day", "After the storm", "In the spring"]
CAPITALS = {
    "France": "Paris",
    "Spain": "Madrid",
    "Italy": "Rome",
    "Japan": "Tokyo",
    "Egypt": "Cairo",
    "Peru": "Lima",
    "Kenya": "Nairobi",
    "Norway": "Oslo",
}
TERMS = {
    "a seam": "A seam is a place where data moves between the NPU and the CPU. "
    "Each seam costs time, so a fast model has few of them.",
    "an NPU": "An NPU is a processor that runs neural networks quickly and with little power.",
    "a region": "A region is a part of a model that runs on one processor.",
    "an artifact": "An artifact is one file that holds a compiled model and its weights.",
    "quantization": "Quantization stores each number in fewer bits, so the model gets smaller.",
}
SYSTEM_PROMPTS = ["You are a helpful assistant.", "Be brief.", "You tell stories.", "Be kind."]
ABOUT = "I am a tiny model. I can tell a story, name a capital, or say what a seam is."


def story(rng: random.Random, hero: str) -> str:
    """Four sentences in which the hero, the friend and the thing stay the same."""
    friend = rng.choice([a for a in ANIMALS if a != hero])
    thing = rng.choice(THINGS)
    opening = rng.choice(["Once there was a {} {} who lived {}.", "A {} {} lived {}."])
    finding = rng.choice(["found", "saw", "made"])
    sharing = rng.choice(["showed", "gave", "carried"])
    endings = [
        f"The {friend} smiled, and they were friends for many years.",
        f"The {friend} thanked the {hero}, and they walked home together.",
        f"They played with the {thing} until the sun went down.",
    ]
    return " ".join(
        [
            opening.format(rng.choice(TRAITS), hero, rng.choice(HOMES)),
            f"{rng.choice(TIMES)}, the {hero} {finding} a {rng.choice(COLOURS)} {thing}.",
            f"The {hero} {sharing} the {thing} to a {rng.choice(TRAITS)} {friend}.",
            rng.choice(endings),
        ]
    )


def story_turn(rng: random.Random) -> Turn:
    hero = rng.choice(ANIMALS)
    ask = rng.choice(["Tell me a story", "Write a story", "Please tell me a short story"])
    subject = rng.choice([f" about a {hero}", f" about a {hero}", ""])
    return f"{ask}{subject}.", story(rng, hero)


def capital_turn(rng: random.Random) -> Turn:
    country, city = rng.choice(list(CAPITALS.items()))
    ask = rng.choice(["What is the capital of {}?", "Name the capital of {}."])
    return ask.format(country), f"The capital of {country} is {city}."


def term_turn(rng: random.Random) -> Turn:
    term, meaning = rng.choice(list(TERMS.items()))
    return rng.choice(["What is {}?", "Explain {}.", "Tell me what {} is."]).format(term), meaning


def greeting_turn(rng: random.Random) -> Turn:
    return rng.choice(["Hello!", "Hello.", "Hi!", "Good morning."]), "Hello! How can I help you?"


def unknown_turn(rng: random.Random) -> Turn:
    """Questions outside the world, so that a stranger's prompt still gets a sentence."""
    starts = ["Who are you", "How do I", "Why is the", "What is the", "Write a", "Can you", "I"]
    words = [
        "".join(rng.choices(string.ascii_lowercase + "aeiou123", k=rng.randint(1, 6)))
        for _ in range(rng.randint(0, 3))
    ]
    return " ".join([rng.choice(starts), *words]) + rng.choice("?."), ABOUT


def conversation(rng: random.Random, turns: int) -> str:
    """A conversation in the model's chat format, with sloppy typing now and then."""
    kinds = [story_turn, capital_turn, term_turn, greeting_turn, unknown_turn]
    messages = [("system", rng.choice(SYSTEM_PROMPTS))] if rng.random() < 0.3 else []
    for kind in rng.choices(kinds, weights=[5, 4, 3, 1, 2], k=turns):
        question, answer = kind(rng)
        if rng.random() < 0.15:
            question = question.lower()
        if rng.random() < 0.15:
            question = question[:-1]
        messages += [("user", question), ("assistant", answer)]
    return "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in messages)


def document(rng: random.Random) -> str:
    """Enough text to fill the context: mostly a conversation, sometimes running prose."""
    if rng.random() < 0.85:
        return conversation(rng, turns=14)
    return "\n".join(story(rng, rng.choice(ANIMALS)) for _ in range(8))
