"""margrave predict"""

from margrave.cli.later import AnswerOptions
from margrave.cli.options import File, Reference


def predict(
    name: Reference,
    file: File,
    /,
    *,
    probabilities: bool = False,
    decisions: bool = False,
    options: AnswerOptions = AnswerOptions(),
) -> None:
    """Predict a label for each row of a table of any size.

    Args:
        probabilities: Add each class's probability.
        decisions: Add the decision values.
    """
    with options.answering(name, file) as answers:
        predictions = answers.predictions(probabilities=probabilities, decisions=decisions)
        answers.write(predictions, "prediction")
