from matplotlib.figure import Figure

from mpsim.pipeline.report.figures.costs import Priced, score_against_cost
from mpsim.pipeline.report.figures.drawing import BLUE


def test_models_are_ranked_and_those_that_no_cheaper_one_beats_are_joined():
    models = [Priced("free", 0.5, 0), Priced("wasteful", 0.6, 900), Priced("best", 0.9, 500), Priced("fair", 0.7, 5)]
    score_against_cost(figure := Figure(), models, "pearson")
    panel, key = figure.axes
    assert panel.lines[0].get_xydata().tolist() == [[500, 0.9], [5, 0.7], [0.1, 0.5]]
    labels = {text.get_text(): (text.get_position()[1], text.get_color() == BLUE) for text in key.texts}
    assert [labels[model.label] for model in models] == [(4, True), (3, False), (1, True), (2, True)]
