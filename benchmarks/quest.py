"""Agrawal, Imielinski and Swami's synthetic loan applicants, with their function 5."""

import numpy as np
import polars as pl

METADATA = [
    *((name, "integer", "continuous") for name in ("salary", "commission", "age")),
    *((name, "integer", "discrete") for name in ("education", "car", "zipcode")),
    *(
        (name, "integer", "continuous")
        for name in ("house_value", "house_years", "loan")
    ),
    ("group", "string", "class"),
]

# By age band, in thousands: where the salary band starts, and where group A's loans
# start with a salary inside the band and outside it.
_SALARY_FROM = np.array([50, 75, 25])
_LOAN_INSIDE = np.array([100, 200, 300])
_LOAN_OUTSIDE = np.array([200, 300, 100])


def make_quest_frame(row_count: int, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    salary = random.uniform(20, 150, row_count)
    commission = np.where(salary < 75, random.uniform(10, 75, row_count), 0)
    age = random.uniform(20, 80, row_count)
    zipcode = random.integers(0, 9, row_count)
    house_unit = 100 * (9 - zipcode)
    house_value = random.uniform(0.5, 1.5, row_count) * house_unit
    loan = random.uniform(0, 500, row_count)

    band = np.digitize(age, [40, 60])
    inside = (salary >= _SALARY_FROM[band]) & (salary <= _SALARY_FROM[band] + 50)
    loan_from = np.where(inside, _LOAN_INSIDE[band], _LOAN_OUTSIDE[band])
    in_group_a = (loan >= loan_from) & (loan <= loan_from + 200)

    def add_noise(values, low, high, scale=1000):
        noise = random.uniform(-0.025, 0.025, row_count) * (high - low)
        return np.rint(np.clip(values + noise, low, high) * scale).astype(np.int64)

    return pl.DataFrame(
        {
            "salary": add_noise(salary, 20, 150),
            "commission": add_noise(commission, 10, 75) * (commission > 0),
            "age": add_noise(age, 20, 80, scale=1),
            "education": random.integers(0, 5, row_count),
            "car": random.integers(1, 21, row_count),
            "zipcode": zipcode,
            "house_value": add_noise(house_value, 0.5 * house_unit, 1.5 * house_unit),
            "house_years": add_noise(random.uniform(1, 30, row_count), 1, 30, scale=1),
            "loan": add_noise(loan, 0, 500),
            "group": pl.Series(["B", "A"]).gather(in_group_a.astype(np.uint32)),
        }
    )
