"""A router that needs no model: it picks the route whose name shares the rarest words with the request.

It is the baseline that a model must beat. To check it against a table of your own, whatever its routes are:

    TABLE=requests.csv callboard routes examples/keyword_routes.py:for_table requests.csv --min-accuracy 30%
"""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable

from callboard.actors import Agent, Choice, View
from callboard.patterns import Router, check_routes, read_route_table

COMMON = {"a", "an", "and", "by", "for", "i", "in", "is", "my", "of", "on", "or", "the", "to"}

TABLE = {
    "My card was stolen on the train.": "lost_or_stolen_card",
    "When does my new card arrive?": "card_arrival",
    "How do I change my PIN?": "change_pin",
    "What rate do you use for euros?": "exchange_rate",
    "Somebody took my wallet, card and all.": "lost_or_stolen_card",
}


def stems(text: str) -> set[str]:
    """The first five letters of each word, so that "arrive" meets "arrival"."""
    return {word[:5] for word in re.findall(r"[a-z]+", text.lower()) if word not in COMMON}


def keyword_router(routes: Iterable[str]) -> Router:
    keywords = {route: stems(route) for route in sorted(set(routes))}
    uses = Counter(stem for words in keywords.values() for stem in words)
    weight = {stem: math.log(1 + len(keywords) / count) for stem, count in uses.items()}

    def choose(view: View) -> Choice:
        said = stems(view.task)

        def score(route: str) -> float:
            found = math.fsum(weight[stem] for stem in keywords[route] & said)
            return found - 0.2 * math.fsum(weight[stem] for stem in keywords[route] - said)

        best = max(keywords, key=score)
        return Choice(best, f"Shared with the route's name: {', '.join(sorted(keywords[best] & said)) or 'nothing'}.")

    desks = {route: Agent(route, lambda view: f"The {view.agent} desk will reply.") for route in keywords}
    return Router(Agent("keywords", choose), routes=desks)


def for_table() -> Router:
    """A router with the routes of the table that the variable TABLE names."""
    return keyword_router(route for _, route in read_route_table(os.environ["TABLE"]))


desk = keyword_router(TABLE.values())


def main() -> None:
    print(check_routes(desk, TABLE, min_accuracy=0.8))


if __name__ == "__main__":
    main()
