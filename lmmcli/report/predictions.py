"""What `predict` has to say."""

from typing import Any

from lmmcli.model.predict import Predictions, Question
from lmmcli.model.predictor import Predictor
from lmmcli.model.settings import Settings
from lmmcli.report.report import Report, make_table


def prediction_report(predictor: Predictor, data: Any, question: Question, settings: Settings) -> Report:
    predictions, formula = Predictions(predictor, data, question, settings), predictor.design.encoding.formula.text
    scalars = {"formula": formula, **{name: getattr(question, name) for name in ("population", "interval", "level")}}
    heading = [
        f"Formula: {formula}",
        f"{'Population-level predictions' if question.population else 'Predictions'} "
        f"with {100 * question.level:g}% {question.interval} intervals",
    ]
    return Report(scalars, {"predictions": map(make_table, predictions.pieces())}, predictions.notes(), heading)
