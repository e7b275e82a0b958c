"""The package's answers on small cases, held against the brute force."""

import random

from brute_force import Cluster, Relief
from brute_force_asks import Placing
from small_cases import OBJECTIVES, small_case

from preemption_planner import load, plan


class Judged:
    """One seeded case, with the objective and the spared pods that its seed gives it."""

    def __init__(self, seed, about, always=()):
        self.raw, self.question = small_case(seed, about, always)
        self.snapshot, self.cluster = load(self.raw), Cluster(self.raw)
        self.rng, self.objective = random.Random(seed), OBJECTIVES[seed % len(OBJECTIVES)]
        self.spare = [self.rng.choice(self.cluster.every).id] if seed % 7 == 0 else []
        self.placing = self.relief = None
        if about in ("node", "queue"):
            self.relief = Relief(self.cluster, **self.question)
        else:
            self.placing = Placing(self.cluster, self.question.get("asks") or [self.question["ask"]])

    def plan(self, **settings):
        return plan(self.snapshot, **self.question, objective=self.objective, spare=self.spare, **settings)

    def victims(self, found):
        return [self.cluster.named[victim.id] for victim in found.victims]

    def placed(self, found):
        return {self.cluster.named[key]: node for key, node in found.placements.items()}

    def cost(self, victims):
        return self.cluster.cost(victims, self.objective)

    def standing(self, placed, victims):
        """Smaller is better: how many asks are placed, negated, then the cost."""
        rank = self.placing.rank(placed) if self.placing else ()
        return tuple(-count for count in rank), self.cost(victims)

    def best_use(self, victims):
        """The standing of the best legal plan that has exactly these victims, if there is one."""
        if self.relief:
            fails = self.relief.objection(victims) or self.relief.over(victims)
            return None if fails else self.standing({}, victims)
        legal = (way for way in self.placing.ways() if not self.placing.objection_to_victims(way, victims))
        return min((self.standing(way, victims) for way in legal), default=None)

    def random_victims(self):
        """Mostly whole gangs of pods that can be evicted, so that the finer rules get to decide."""
        cluster, rng = self.cluster, self.rng
        pods = cluster.every if rng.random() < 0.1 else cluster.evictable
        chosen = rng.sample(pods, rng.randint(0, min(len(pods), rng.choice([2, 4, 9]))))
        if rng.random() < 0.1:
            return chosen
        return list(
            dict.fromkeys(mate for pod in chosen for mate in cluster.mates(pod, cluster.evictable) or [pod])
        )

    def random_placed(self):
        rng, nodes = self.rng, list(self.cluster.nodes)
        asks = rng.sample(self.placing.asks, rng.randint(1, len(self.placing.asks)))
        return {ask: rng.choice([ask.required_node] * 9 + nodes) or rng.choice(nodes) for ask in asks}

    def as_plan(self, placed, victims):
        cancelled = sorted(self.placing.cancelled(placed)) if placed else []
        return {
            "question": self.question,
            "status": "preempt" if victims else "fits",
            "placements": {ask.id: node for ask, node in placed.items()},
            "victims": [victim.id for victim in victims],
            "cancelled": [{"ask": key, "node": self.cluster.named[key].reserved_node} for key in cancelled],
        }
