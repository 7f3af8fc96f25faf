"""Synthetic tables shaped like the jobs people bring.

Published criteria belong to these exact draws, so the order of the calls on `rng` must not change.
"""

import numpy as np
import pyarrow as pa
from numpy.random import Generator

type Columns = dict[str, np.ndarray | pa.Array]


def scaled(count: int, scale: float) -> int:
    return max(int(count * scale), 2)


def labels(prefix: str, codes: np.ndarray) -> pa.Array:
    names = pa.array([f"{prefix}{i}" for i in range(codes.max() + 1)])
    return names.take(pa.array(codes))


def effects(rng: Generator, codes: np.ndarray, sd: float) -> np.ndarray:
    return rng.normal(0, sd, codes.max() + 1)[codes]


def skewed(rng: Generator, size: int, sigma: float) -> np.ndarray:
    weights = rng.lognormal(0, sigma, size)
    return weights / weights.sum()


def tiny(rng: Generator, scale: float) -> Columns:
    """The shape of sleepstudy, where start-up is all of the time."""
    subject = np.repeat(np.arange(scaled(20, scale)), 10)
    t = np.tile(np.arange(10.0), scaled(20, scale))
    y = 250 + effects(rng, subject, 25) + (10 + effects(rng, subject, 6)) * t
    return {"y": y + rng.normal(0, 25, t.size), "t": t, "subject": labels("s", subject)}


def ratings(rng: Generator, scale: float) -> Columns:
    """Fully crossed with heavy fill, the shape of MovieLens 1M."""
    users, items = scaled(6040, scale), 3700
    user = rng.choice(users, scaled(1_150_000, scale), p=skewed(rng, users, 1.0))
    item = rng.choice(items, user.size, p=skewed(rng, items, 1.3))
    user, item = np.divmod(rng.permutation(np.unique(user * items + item)), items)
    y = 3.5 + effects(rng, user, 0.4) + effects(rng, item, 0.55) + rng.normal(0, 0.9, user.size)
    return {"y": y, "user": labels("u", user), "item": labels("i", item)}


def maximal(rng: Generator, scale: float) -> Columns:
    """A 2x2x2 psycholinguistic experiment with 72 covariance parameters; the optimum is singular."""
    subjects, items = max(scaled(56, scale), 9), 32  # with fewer subjects, item effects outnumber the rows
    subject, item = np.divmod(np.arange(subjects * items), items)
    cell = (subject + item) % 8
    a, b, c = (((cell >> bit) & 1) * 2.0 - 1 for bit in range(3))
    x = np.column_stack([np.ones_like(a), a, b, c, a * b, a * c, b * c, a * b * c])
    y = x @ [2200, 70, -330, 80, 20, 5, 5, 25] + rng.normal(0, 650, a.size)
    for codes, sd in ((subject, [300, 60, 60, 70, 0, 0, 0, 0]), (item, [360, 40, 250, 40, 0, 0, 0, 0])):
        y += (x * (rng.normal(size=(codes.max() + 1, 8)) * sd)[codes]).sum(axis=1)
    return {"y": y, "a": a, "b": b, "c": c, "subject": labels("s", subject), "item": labels("i", item)}


def growth(rng: Generator, scale: float) -> Columns:
    """A cohort with irregular visits."""
    visits = rng.integers(2, 19, scaled(200_000, scale))
    subject = np.repeat(np.arange(visits.size), visits)
    t = rng.uniform(0, 8, subject.size)
    arm = rng.integers(0, 3, visits.size)[subject]
    age = rng.normal(55, 10, visits.size)[subject]
    level = effects(rng, subject, 2)
    slope = 0.5 + 0.1 * arm + 0.1 * level + effects(rng, subject, 0.4)
    y = 10 + 0.05 * age + level + slope * t + rng.normal(0, 1, t.size)
    return {"y": y, "t": t, "arm": labels("arm", arm), "age": age, "subject": labels("s", subject)}


def nested(rng: Generator, scale: float) -> Columns:
    """Three nested levels, two of them with slopes."""
    pupils, schools, districts = (scaled(k, scale) for k in (200_000, 8_000, 400))
    pupil = np.repeat(np.arange(pupils), rng.integers(3, 8, pupils))
    school = rng.choice(schools, pupils, p=skewed(rng, schools, 0.5))[pupil]
    district = rng.integers(0, districts, schools)[school]
    t, x = rng.uniform(0, 5, pupil.size), rng.normal(size=pupil.size)
    y = effects(rng, pupil, 1) + effects(rng, school, 0.5) + effects(rng, district, 0.3) + 0.2 * x
    y += (0.8 + effects(rng, pupil, 0.2) + effects(rng, school, 0.1)) * t + rng.normal(0, 0.7, t.size)
    return {"y": y, "t": t, "x": x, "pupil": labels("p", pupil), "school": labels("s", school),
            "district": labels("d", district)}  # fmt: skip


def movers(rng: Generator, scale: float) -> Columns:
    """Partially crossed with local moves: too many firms for a dense factor, little fill."""
    workers, side = scaled(200_000, scale), int(200 * scale**0.5)
    place = rng.integers(0, side, (workers, 1, 2))
    moves = rng.integers(-2, 3, (workers, 5, 2)) * (rng.random((workers, 5, 1)) < 0.2)
    firm = ((place + moves.cumsum(axis=1)).clip(0, side - 1) @ [side, 1]).ravel()
    firm = rng.permutation(side * side)[firm]
    worker = np.repeat(np.arange(workers), 5)
    x = rng.normal(size=worker.size)
    y = 0.1 * x + effects(rng, worker, 0.5) + effects(rng, firm, 0.25) + rng.normal(0, 0.3, x.size)
    return {"y": y, "x": x, "worker": labels("w", worker), "firm": labels("f", firm)}


def wide(rng: Generator, scale: float) -> Columns:
    """A fixed factor with 500 levels."""
    subject = rng.integers(0, scaled(20_000, scale), scaled(200_000, scale))
    site, x = rng.integers(0, 500, subject.size), rng.normal(size=subject.size)
    y = 0.3 * x + effects(rng, site, 0.5) + effects(rng, subject, 1) + rng.normal(0, 1, x.size)
    return {"y": y, "x": x, "site": labels("c", site), "subject": labels("s", subject)}


def genes(rng: Generator, scale: float) -> Columns:
    """Many responses on one design; some variance components are zero."""
    subject = np.repeat(np.arange(60), rng.integers(2, 6, 60))
    batch = rng.integers(0, 8, subject.size)
    arm, age = (np.arange(60) % 2)[subject], rng.normal(50, 12, 60)[subject]
    table = {"arm": labels("arm", arm), "age": age, "subject": labels("s", subject), "batch": labels("b", batch)}
    for gene in range(scaled(5_000, scale)):
        sd = rng.gamma(2, 0.3, 2) * (rng.random(2) < 0.85)
        y = 8 + rng.normal(0, 0.3) * arm + effects(rng, subject, sd[0]) + effects(rng, batch, sd[1])
        table[f"g{gene}"] = y + rng.normal(0, 0.6, subject.size)
    return table


def crossed3(rng: Generator, scale: float) -> Columns:
    """Three crossed factors."""
    rows = scaled(300_000, scale)
    sizes = scaled(5_000, scale), 1_200, 200
    user, item, day = (rng.choice(size, rows, p=skewed(rng, size, 0.7)) for size in sizes)
    x = rng.normal(size=rows)
    y = 0.2 * x + effects(rng, user, 0.5) + effects(rng, item, 0.4) + effects(rng, day, 0.2) + rng.normal(0, 1, rows)
    return {"y": y, "x": x, "user": labels("u", user), "item": labels("i", item), "day": labels("d", day)}


def slopes(rng: Generator, scale: float) -> Columns:
    """Two crossed factors, each with a slope, on a million rows."""
    rows = scaled(1_000_000, scale)
    subject, item = rng.integers(0, scaled(2_000, scale), rows), rng.integers(0, 100, rows)
    x = rng.normal(size=rows)
    y = effects(rng, subject, 0.6) + effects(rng, item, 0.4) + rng.normal(0, 1, rows)
    y += (0.3 + effects(rng, subject, 0.2) + effects(rng, item, 0.15)) * x
    return {"y": y, "x": x, "subject": labels("s", subject), "item": labels("i", item)}


def survey(rng: Generator, scale: float) -> Columns:
    """80,000 subjects who each answer a few of 800 items."""
    answers = rng.integers(4, 17, scaled(80_000, scale))
    subject = np.repeat(np.arange(answers.size), answers)
    item, x = rng.integers(0, 800, subject.size), rng.normal(size=subject.size)
    y = 0.2 * x + effects(rng, subject, 0.7) + effects(rng, item, 0.5) + rng.normal(0, 1, x.size)
    return {"y": y, "x": x, "subject": labels("s", subject), "item": labels("i", item)}


def raters(rng: Generator, scale: float) -> Columns:
    """Pupils nested in schools, and crossed with the raters who mark them."""
    pupils = scaled(60_000, scale)
    pupil = np.repeat(np.arange(pupils), rng.integers(3, 8, pupils))
    school = rng.integers(0, scaled(1_000, scale), pupils)[pupil]
    rater, x = rng.choice(400, pupil.size, p=skewed(rng, 400, 0.5)), rng.normal(size=pupil.size)
    y = 0.2 * x + effects(rng, pupil, 1) + effects(rng, school, 0.5) + effects(rng, rater, 0.3)
    y += rng.normal(0, 0.7, x.size)
    return {"y": y, "x": x, "pupil": labels("p", pupil), "school": labels("s", school), "rater": labels("r", rater)}


def giants(rng: Generator, scale: float) -> Columns:
    """Eight giant groups among many singletons."""
    sizes = np.concatenate([np.full(8, scaled(75_000, scale)), np.ones(scaled(150_000, scale), dtype=int)])
    owner = np.repeat(np.arange(sizes.size), rng.permutation(sizes))
    x = rng.normal(size=owner.size)
    y = effects(rng, owner, 0.8) + (0.3 + effects(rng, owner, 0.3)) * x + rng.normal(0, 1, x.size)
    return {"y": y, "x": x, "owner": labels("o", owner)}


def weighted(rng: Generator, scale: float) -> Columns:
    """Growth curves whose rows are means of `w` measurements."""
    visits = rng.integers(2, 19, scaled(80_000, scale))
    subject = np.repeat(np.arange(visits.size), visits)
    t, w = rng.uniform(0, 8, subject.size), rng.geometric(0.1, subject.size)
    y = 10 + effects(rng, subject, 2) + (0.5 + effects(rng, subject, 0.4)) * t + rng.normal(0, 3 / np.sqrt(w))
    return {"y": y, "t": t, "w": w, "subject": labels("s", subject)}


def shuffled(rng: Generator, scale: float) -> Columns:
    """A fifth of `nested`, with its rows in random order."""
    columns = nested(rng, scale / 5)
    order = rng.permutation(len(columns["y"]))
    return {name: column.take(order) for name, column in columns.items()}


def parquet(rng: Generator, scale: float) -> Columns:
    """Half of `growth`."""
    return growth(rng, scale / 2)
