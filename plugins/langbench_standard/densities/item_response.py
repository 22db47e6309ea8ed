"""The one-parameter logistic model of answers to a test, as in the Inference Gym."""

from typing import Any, NamedTuple

import numpy as np

from langbench.plugin import Array, Density, InputError, exp, indexed, sigmoid, softplus
from langbench_standard.densities.fields import field

_LARGEST_EXPONENT = 300.0
"""Up to this size, the exponentials of an ability and of a difficulty can be multiplied."""


class _Answers(NamedTuple):
    asked: Array
    """1 where the student answered the question, and 0 elsewhere."""
    by_student: Array
    """The number of right answers."""
    by_question: Array


class ItemResponse(Density):
    """P(right) = sigmoid(mean ability + ability - difficulty). It is hard as only the prior fixes their common level.

    The mean ability is N(0.75, 1), and the rest are N(0, 1). The data are `y`, with a row for each student and a
    column for each question: 1 if right, 0 if wrong, and -1 or null if unanswered.
    """

    name = "item_response"
    convex = True

    def dimension(self, data: Any) -> int:
        return sum(self.prepare(data).asked.shape) + 1

    def names(self, data: Any) -> list[str]:
        students, questions = self.prepare(data).asked.shape
        abilities = indexed("centered_student_ability", students)
        return [*abilities, "mean_student_ability", *indexed("question_difficulty", questions)]

    def simulate(self, rng: np.random.Generator) -> dict[str, Any]:
        scores = 0.75 + rng.standard_normal((100, 1)) - rng.standard_normal(32)
        right = rng.random(scores.shape) < sigmoid(scores)
        return {"y": np.where(rng.random(scores.shape) < 0.75, right, -1)}

    def prepare(self, data: Any) -> _Answers:
        y = np.nan_to_num(field(self, data, "y", 2, gaps=True), nan=-1)
        for student, question in np.argwhere(~np.isin(y, (-1, 0, 1)))[:1]:
            raise InputError(
                f"{self.name} needs each y to be 1, 0, or -1 if unanswered, but student {student + 1} has "
                f"{y[student, question]:g} for question {question + 1}"
            )
        return _Answers((y >= 0).astype(float), (y == 1).sum(axis=1, dtype=float), (y == 1).sum(axis=0, dtype=float))

    @staticmethod
    def potential_and_gradient(x: Array, answers: _Answers, out: Array) -> float:
        # The odds are a student's factor times a question's, and a row's logarithms are taken as one product. So an
        # answer costs a division, and no exponential or logarithm.
        students, questions = answers.asked.shape
        mean, difficulty, of_difficulty = x[students], x[students + 1 :], out[students + 1 :]
        ease, chances = np.empty(questions), np.empty(questions)
        total, of_mean, extreme = (mean - 0.75) ** 2 / 2, mean - 0.75, False
        for j in range(questions):
            ease[j], of_difficulty[j] = exp(-difficulty[j]), difficulty[j] + answers.by_question[j]
            total += difficulty[j] * (difficulty[j] / 2 + answers.by_question[j])
            extreme |= abs(difficulty[j]) > _LARGEST_EXPONENT
        for i in range(students):
            ability, asked = mean + x[i], answers.asked[i]
            odds, product, expected = exp(ability), 1.0, 0.0
            for j in range(questions):
                factor = 1 + asked[j] * odds * ease[j]
                product *= factor
                chances[j] = 1 - 1 / factor
            if product < 1e300 and abs(ability) < _LARGEST_EXPONENT and not extreme:
                total += np.log(product)
            else:
                for j in range(questions):
                    total += asked[j] * softplus(ability - difficulty[j])
                    chances[j] = asked[j] * sigmoid(ability - difficulty[j])
            for j in range(questions):
                expected += chances[j]
                of_difficulty[j] -= chances[j]
            total += x[i] ** 2 / 2 - answers.by_student[i] * ability
            of_mean += expected - answers.by_student[i]
            out[i] = x[i] + expected - answers.by_student[i]
        out[students] = of_mean
        return float(total)
